#include "codecs/formats/json.h"

#include <fmt/core.h>

#include <cstring>
#include <nlohmann/json.hpp>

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
  return ParseNumber(text.substr(1));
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
    out.push_back(*number);
    return std::nullopt;
  }
  for (const Json& item : value) {
    if (auto fault = Flatten(item, shape.subspan(1), out)) return fault;
  }
  return std::nullopt;
}

Result<Array> ToArray(const Json& value, std::optional<DType> wanted) {
  Shape shape;
  const Json* first = &value;
  for (; first->is_array(); first = &first->front()) {
    shape.push_back(std::ssize(*first));
    if (first->empty()) break;
  }
  const bool numeric = first->is_array() || AsNumber(*first);
  if (wanted ? IsText(*wanted) : !numeric) {
    return TextArray(value.is_string() ? value.get<std::string>() : value.dump());
  }
  if (value.is_null()) return Fault{Reason::kMissing, "JSON holds null where a value belongs"};
  std::vector<long double> numbers;
  if (auto fault = Flatten(value, shape, numbers)) return *fault;
  return FromNumbers(numbers, wanted.value_or(first->is_boolean() ? DType::kBool : DType::kFloat64),
                     shape);
}

Result<const Json*> Follow(const Json& root, std::string_view key) {
  if (key.empty()) return &root;
  if (root.is_object() && root.contains(key)) return &root.at(std::string(key));
  const Json* value = &root;
  for (const std::string_view part : Split(key, '.')) {
    const auto index = ParseInteger(part);
    if (value->is_object() && value->contains(part)) {
      value = &value->at(std::string(part));
    } else if (value->is_array() && index && *index >= 0 && *index < std::ssize(*value)) {
      value = &value->at(*index);
    } else {
      std::vector<std::string_view> keys;
      for (auto item = value->begin(); value->is_object() && item != value->end(); ++item)
        keys.emplace_back(item.key());
      return Fault{Reason::kMissing, fmt::format("JSON has no \"{}\"{}", key,
                                                 keys.empty() ? "" : "; " + Suggest(part, keys))};
    }
  }
  return value;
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
  const std::string quoted = QuoteNonFinite(text);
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
                       std::optional<DType> dtype) {
  const auto value = Follow(root, key);
  if (!value.ok()) return value.fault();
  if (key.empty() && (dtype ? IsText(*dtype) : root.is_object()) && !root.is_string())
    return TextArray(text);
  return ToArray(*value.value(), dtype);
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
    decoded.arrays.push_back(
        {field->key, PickJson(root.value(), text.text(), field->key, field->dtype)});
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
  return root.ok() ? PickJson(root.value(), text, key, dtype) : root.fault();
}

}  // namespace sureload
