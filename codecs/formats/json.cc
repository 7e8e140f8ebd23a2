#include "codecs/formats/json.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "codecs/formats/json_tree.h"
#include "codecs/registry.h"
#include "codecs/wrong_file.h"
#include "values/elements.h"
#include "values/text.h"

namespace sureload {
namespace {

using Json = nlohmann::json;

std::optional<long double> AsNumber(const Json& value) {
  if (value.is_number_unsigned()) return value.get<std::uint64_t>();
  if (value.is_number_integer()) return value.get<std::int64_t>();
  if (value.is_number()) return value.get<double>();
  if (value.is_boolean()) return value.get<bool>() ? 1 : 0;
  if (value.is_null()) return std::numeric_limits<long double>::quiet_NaN();
  return std::nullopt;
}

std::optional<Fault> Flatten(const Json& value, std::span<const std::int64_t> shape,
                             std::vector<long double>& out) {
  if (value.is_array() != !shape.empty() || (value.is_array() && std::ssize(value) != shape[0])) {
    return Fault{Reason::kShape, "JSON lists are of unequal lengths; read them with `dtype: text`"};
  }
  if (!value.is_array()) {
    if (IsTooLargeNumber(value))
      return Fault{Reason::kOverflow, "JSON holds a number too large for float64"};
    const auto number = AsNumber(value);
    if (!number)
      return Fault{Reason::kDtype,
                   fmt::format("JSON holds a value of type {} where a number belongs",
                               IsBrokenString(value) ? "string" : value.type_name())};
    out.push_back(*number);
    return std::nullopt;
  }
  for (const Json& item : value) {
    if (auto fault = Flatten(item, shape.subspan(1), out)) return fault;
  }
  return std::nullopt;
}

Result<Array> ToArray(const Json& value, std::optional<DType> wanted, std::optional<Fault>& doubt) {
  Shape shape;
  const Json* first = &value;
  for (; first->is_array(); first = &first->front()) {
    shape.push_back(std::ssize(*first));
    if (first->empty()) break;
  }
  const bool numeric = first->is_array() || AsNumber(*first) || IsTooLargeNumber(*first);
  if (wanted ? IsText(*wanted) : !numeric) {
    if (value.is_string()) return TextArray(value.get_ref<const std::string&>());
    if (!IsBrokenString(value)) return TextArray(DumpJson(value));
    return Fault{Reason::kUnsupported,
                 "JSON holds a string with half a surrogate pair, which UTF-8 cannot hold"};
  }
  // NumPy 1 takes no more.
  if (shape.size() > 32)
    return Fault{Reason::kShape, "JSON lists nest over 32 deep; read them with `dtype: text`"};
  if (value.is_null()) return Fault{Reason::kMissing, "JSON holds null where a value belongs"};
  std::vector<long double> numbers;
  if (auto fault = Flatten(value, shape, numbers)) return *fault;
  if (!wanted && std::ranges::any_of(numbers, [](long double each) {
        return std::isfinite(each) && static_cast<double>(each) != each;
      }))
    doubt = RoundingDoubt();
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

Result<Json> ParseDocument(std::string_view text) {
  const std::string_view trimmed = Trim(text);
  if (trimmed.empty() && !text.empty()) return Fault{Reason::kEmpty, "holds only white space"};
  if (text.empty() ||
      std::string_view("{[\"-0123456789tfnNI\xef").find(trimmed[0]) == std::string_view::npos ||
      FindPointer(std::as_bytes(std::span(text)))) {
    return DescribeWrongFile(std::as_bytes(std::span(text)), "JSON");
  }
  return ParseJson(text);
}

Result<Array> PickJson(const Json& root, std::string_view text, std::string_view key,
                       std::optional<DType> dtype, std::optional<Fault>& doubt) {
  if (key.empty() && (dtype ? IsText(*dtype) : root.is_object()) && !root.is_string() &&
      !IsBrokenString(root))
    return TextArray(text);
  if (key.empty()) return ToArray(root, dtype, doubt);
  const bool literal = root.is_object() && root.contains(key);
  const auto value = Follow(root, literal ? std::vector{key} : Split(key, '.'), key);
  return value.ok() ? ToArray(value.value(), dtype, doubt) : value.fault();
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
  const Result<Json> root = ParseDocument(text.text());
  if (!root.ok()) return Decoded::Only(root.fault());
  Decoded decoded;
  for (const Field* field : request.fields) {
    std::optional<Fault> doubt;
    Result<Array> array = PickJson(root.value(), text.text(), field->key, field->dtype, doubt);
    decoded.arrays.push_back({field->key, std::move(array), std::move(doubt)});
  }
  return decoded;
}

// Other dialects and encodings go by this name too, so only a cut is sure.
Examination ExamineSuspectJson(Bytes file) {
  if (!FitsAsTree(file.size(), {})) return {};
  Examination verdict = Examination::Of(ParseDocument(AsText(file)));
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
  for (std::size_t at = 0; at < json.size() && depth <= kMostJsonDepth; ++at) {
    if (json[at] == '[' || json[at] == '{') ++depth;
    if (json[at] == ']' || json[at] == '}') --depth;
    if (json[at] != '"') continue;
    for (++at; at < json.size() && json[at] != '"'; ++at) at += json[at] == '\\' ? 1 : 0;
  }
  return depth > kMostJsonDepth;
}

Result<Array> DecodeJson(std::string_view text, std::string_view key, std::optional<DType> dtype) {
  const Result<Json> root = ParseDocument(text);
  std::optional<Fault> doubt;
  if (!root.ok()) return root.fault();
  Result<Array> array = PickJson(root.value(), text, key, dtype, doubt);
  if (!array.ok() || !doubt) return array;
  doubt->remains = array.value();
  return *doubt;
}

}  // namespace sureload
