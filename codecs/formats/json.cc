#include "codecs/formats/json.h"

#include <fmt/core.h>

#include <cstring>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <cmath>

#include "codecs/registry.h"
#include "codecs/wrong_file.h"
#include "values/elements.h"
#include "values/text.h"

namespace sureload {
namespace {

using Json = nlohmann::json;

constexpr int kMostDepth = 200;
// Starts a string that stands for a number. No real text begins with this control character.
constexpr char kNumberMark = '\x01';
// Stands for the `\u` of half a surrogate pair. Unicode keeps U+FDD0 for such uses.
constexpr std::string_view kHalfPairMark = "\xef\xb7\x90";

// Calls `visit` with the offset of every character outside strings.
template <typename Visitor>
void ScanStructure(std::string_view json, Visitor visit) {
  for (std::size_t at = 0; at < json.size(); ++at) {
    if (json[at] != '"') {
      visit(at);
      continue;
    }
    for (++at; at < json.size() && json[at] != '"'; ++at) at += json[at] == '\\' ? 1 : 0;
  }
}

std::optional<long double> AsNumber(const Json& value) {
  if (value.is_number_unsigned()) return value.get<std::uint64_t>();
  if (value.is_number_integer()) return value.get<std::int64_t>();
  if (value.is_number()) return value.get<double>();
  if (value.is_boolean()) return value.get<bool>() ? 1 : 0;
  if (value.is_null()) return std::numeric_limits<long double>::quiet_NaN();
  if (!value.is_string()) return std::nullopt;
  const auto& text = value.get_ref<const std::string&>();
  if (!text.starts_with(kNumberMark)) return std::nullopt;
  const auto number = ParseNumber(text.substr(1));
  return number ? *number : std::numeric_limits<long double>::max();
}

// Python writes and reads numbers beyond float64 and halves of surrogate pairs, which our parser
// refuses. Marked, they are faults only for a field that asks for them.
std::string MarkOddities(std::string_view json) {
  const auto half_at = [&](std::size_t at, std::string_view seconds) {
    return at + 6 <= json.size() && Lower(json.substr(at, 3)) == "\\ud" &&
           seconds.find(json[at + 3]) != std::string_view::npos;
  };
  std::string marked;
  bool in_string = false;
  for (std::size_t at = 0, size = 0; at < json.size(); at += size) {
    size = 1;
    if (in_string && half_at(at, "89abAB") && half_at(at + 6, "cdefCDEF")) {
      size = 12;
    } else if (in_string && json[at] == '\\') {
      size = 2;
      if (half_at(at, "89abcdefABCDEF")) {
        marked += kHalfPairMark;
        continue;
      }
    } else if (json[at] == '"') {
      in_string = !in_string;
    } else if (!in_string && (json[at] == '-' || AllDigits(json.substr(at, 1)))) {
      const std::string_view number =
          json.substr(at, json.find_first_not_of("0123456789+-.eE", at) - at);
      size = number.size();
      if (!ParseNumber(number) &&
          Json::accept(number.substr(0, std::min<std::size_t>(number.find_first_of("eE"), 300))) &&
          AllDigits(number.substr(size - 1)) && !Json::accept(number)) {
        marked += fmt::format(R"("\u0001{}")", number);
        continue;
      }
    }
    marked += json.substr(at, size);
  }
  return marked;
}

// The value's text, with what was marked as the file had it.
std::string DumpUnmarked(const Json& value) {
  constexpr std::string_view kMarked = R"("\u0001)";
  std::string text = boost::replace_all_copy(value.dump(), kHalfPairMark, "\\u");
  for (std::size_t at = 0; (at = text.find(kMarked, at)) != std::string::npos; ++at) {
    const std::size_t size = text.find('"', at + 1) - at - kMarked.size();
    const std::string number = text.substr(at + kMarked.size(), size);
    const bool ours = at == 0 || text[at - 1] != '\\';
    if (ours && !number.empty() &&
        number.find_first_not_of("0123456789+-.eENaInfity") == std::string::npos)
      text.replace(at, kMarked.size() + size + 1, number);
  }
  return text;
}

std::optional<Fault> Flatten(const Json& value, std::span<const std::int64_t> shape,
                             std::vector<long double>& out) {
  if (value.is_array() != !shape.empty() || (value.is_array() && std::ssize(value) != shape[0])) {
    return Fault{Reason::kShape, "JSON lists are of unequal lengths; read them with `dtype: text`"};
  }
  if (!value.is_array()) {
    const auto number = AsNumber(value);
    if (!number)
      return Fault{
          Reason::kDtype,
          fmt::format("JSON holds a value of type {} where a number belongs", value.type_name())};
    if (*number == std::numeric_limits<long double>::max())
      return Fault{Reason::kOverflow, "JSON holds a number too large for float64"};
    out.push_back(*number);
    return std::nullopt;
  }
  for (const Json& item : value) {
    if (auto fault = Flatten(item, shape.subspan(1), out)) return fault;
  }
  return std::nullopt;
}

Result<Array> ToArray(const Json& value, std::optional<DType> wanted, std::string& warning) {
  Shape shape;
  const Json* first = &value;
  for (; first->is_array(); first = &first->front()) {
    shape.push_back(std::ssize(*first));
    if (first->empty()) break;
  }
  const bool numeric = first->is_array() || AsNumber(*first);
  if (wanted ? IsText(*wanted) : !numeric) {
    if (!value.is_string() || AsNumber(value)) return TextArray(DumpUnmarked(value));
    const auto& text = value.get_ref<const std::string&>();
    if (text.find(kHalfPairMark) == std::string::npos) return TextArray(text);
    return Fault{Reason::kUnsupported,
                 "JSON holds a string with half a surrogate pair, which UTF-8 cannot hold"};
  }
  if (value.is_null()) return Fault{Reason::kMissing, "JSON holds null where a value belongs"};
  std::vector<long double> numbers;
  if (auto fault = Flatten(value, shape, numbers)) return *fault;
  if (!wanted && std::ranges::any_of(numbers, [](long double each) {
        return std::isfinite(each) && static_cast<double>(each) != each;
      }))
    warning = "holds an integer that float64 rounds; `dtype: int64` keeps it exact";
  return FromNumbers(numbers, wanted.value_or(first->is_boolean() ? DType::kBool : DType::kFloat64),
                     shape);
}

Result<Json> Follow(const Json& value, std::span<const std::string_view> path,
                    std::string_view key) {
  if (path.empty()) return value;
  const std::string_view part = path[0];
  if (value.is_object() && value.contains(part))
    return Follow(value.at(std::string(part)), path.subspan(1), key);
  const std::int64_t index = ParseInteger(part).value_or(-1);
  if (value.is_array() && index >= 0 && index < std::ssize(value))
    return Follow(value.at(index), path.subspan(1), key);
  if (value.is_array() && part == "*") {
    Json items = Json::array();
    for (const Json& item : value) {
      Result<Json> found = Follow(item, path.subspan(1), key);
      if (!found.ok()) {
        found.fault().row = std::ssize(items);
        return found;
      }
      items.push_back(std::move(found.value()));
    }
    return items;
  }
  std::vector<std::string_view> keys;
  for (auto item = value.begin(); value.is_object() && item != value.end(); ++item)
    keys.emplace_back(item.key());
  return Fault{Reason::kMissing, fmt::format("JSON has no \"{}\"{}", key,
                                             keys.empty() ? "" : "; " + Suggest(part, keys))};
}

Result<Json> ParseJson(std::string_view text) {
  const std::string_view trimmed = Trim(text);
  if (trimmed.empty() && !text.empty()) return Fault{Reason::kEmpty, "holds only white space"};
  if (text.empty() ||
      std::string_view("{[\"-0123456789tfnNI\xef").find(trimmed[0]) == std::string_view::npos ||
      FindPointer(std::as_bytes(std::span(text)))) {
    return DescribeWrongFile(std::as_bytes(std::span(text)), "JSON");
  }
  if (NestsTooDeep(text))
    return Fault{Reason::kTooLarge, fmt::format("JSON nests deeper than {} levels", kMostDepth)};
  // The parser would take a zero byte for the end of the text.
  if (const std::size_t zero = text.find('\0'); zero != std::string_view::npos) {
    return Fault{Reason::kCorrupt, fmt::format("JSON has a zero byte at offset {}", zero)};
  }
  std::string quoted = QuoteNonFinite(text);
  if (Json root = Json::parse(quoted, nullptr, false); !root.is_discarded()) return root;
  quoted = MarkOddities(quoted);
  try {
    return Json::parse(quoted);
  } catch (const Json::parse_error& error) {
    if (error.byte > quoted.size()) return Fault{Reason::kTruncated, "JSON ends early"};
    const std::string_view what = error.what();
    return Fault{Reason::kCorrupt,
                 fmt::format("JSON has a {}", what.substr(what.find("] ") + 2, 200))};
  } catch (const Json::out_of_range&) {
    return Fault{Reason::kOverflow, "JSON holds a number too large for float64"};
  }
}

Result<Array> PickJson(const Json& root, std::string_view text, std::string_view key,
                       std::optional<DType> dtype, std::string& warning) {
  if (key.empty() && (dtype ? IsText(*dtype) : root.is_object()) && !root.is_string())
    return TextArray(text);
  if (key.empty()) return ToArray(root, dtype, warning);
  const bool literal = root.is_object() && root.contains(key);
  const auto value = Follow(root, literal ? std::vector{key} : Split(key, '.'), key);
  return value.ok() ? ToArray(value.value(), dtype, warning) : value.fault();
}

// The tree takes many times the text's size.
bool FitsAsTree(std::uint64_t size, const Limits& limits) {
  return size <= limits.decoded_bytes / 16;
}

Decoded DecodeJsonFile(FileBytes& file, const DecodeRequest& request) {
  if (!FitsAsTree(file.size(), request.limits)) {
    return Decoded::Only(Fault{
        Reason::kTooLarge,
        fmt::format("is {} of JSON, over a 16th of limits.decoded_bytes; raise that if it is real",
                    ByteCount(file.size()))});
  }
  const Array text = file.Whole();
  const Result<Json> root = ParseJson(text.text());
  if (!root.ok()) return Decoded::Only(root.fault());
  Decoded decoded;
  for (const Field* field : request.fields) {
    decoded.arrays.push_back({field->key, PickJson(root.value(), text.text(), field->key,
                                                   field->dtype, decoded.warning)});
  }
  return decoded;
}

// Other dialects and encodings go by this name too, so only a cut is sure.
Examination ExamineSuspectJson(Bytes file) {
  if (!FitsAsTree(file.size(), {})) return {};
  Examination verdict = Examination::Of(ParseJson(AsText(file)));
  const bool sure = !verdict.fault || verdict.fault->reason == Reason::kTruncated || file.empty();
  return sure ? verdict : Examination{};
}

}  // namespace

constexpr FileCodec kJsonCodec = {
    .name = "JSON",
    .format = Format::kJson,
    .endings = "json",
    .options = "key dtype",
    .decode = DecodeJsonFile,
    .examine_suspect = ExamineSuspectJson,
};

bool NestsTooDeep(std::string_view json) {
  int depth = 0;
  bool too_deep = false;
  ScanStructure(json, [&](std::size_t at) {
    if (json[at] == '[' || json[at] == '{') too_deep |= ++depth > kMostDepth;
    if (json[at] == ']' || json[at] == '}') --depth;
  });
  return too_deep;
}

std::string QuoteNonFinite(std::string_view json) {
  std::string quoted;
  std::size_t copied = 0;
  ScanStructure(json, [&](std::size_t at) {
    if (at < copied || (json[at] != 'N' && json[at] != 'I' && json[at] != '-')) return;
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (!json.substr(at).starts_with(word)) continue;
      quoted += fmt::format("{}\"\\u0001{}\"", json.substr(copied, at - copied), word);
      copied = at + word.size();
    }
  });
  return quoted += json.substr(copied);
}

Result<Array> DecodeJson(std::string_view text, std::string_view key, std::optional<DType> dtype) {
  const Result<Json> root = ParseJson(text);
  std::string warning;
  return root.ok() ? PickJson(root.value(), text, key, dtype, warning) : root.fault();
}

}  // namespace sureload
