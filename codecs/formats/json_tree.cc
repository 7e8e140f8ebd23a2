#include "codecs/formats/json_tree.h"

#include <fmt/core.h>
#include <rapidjson/error/en.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/reader.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>
#include <vector>

#include "values/text.h"

namespace sureload {
namespace {

// Stands before the source of a key with half a surrogate pair. UTF-8 never holds this byte.
constexpr char kBrokenKey = '\xff';

// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): RapidJSON finds them by name.

// Takes the parser's events for `parsed`, which is `text` with its odd values hidden.
class TreeBuilder : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, TreeBuilder> {
 public:
  using Json = nlohmann::json;

  /// Rows that end within the first `taken` bytes were taken before.
  TreeBuilder(std::string_view text, std::string_view parsed, const JsonRowTaker& take_row,
              std::size_t taken)
      : text_(text),
        parsed_(parsed),
        stream_(parsed.data(), parsed.size()),
        take_row_(take_row),
        taken_(taken) {}

  rapidjson::ParseResult Parse() {
    constexpr unsigned kFlags =
        rapidjson::kParseNanAndInfFlag | rapidjson::kParseNumbersAsStringsFlag;
    return rapidjson::Reader().Parse<kFlags>(stream_, *this);
  }

  Json& root() { return root_; }
  [[nodiscard]] std::size_t offset() const { return stream_.Tell(); }
  [[nodiscard]] bool too_deep() const { return too_deep_; }

  bool Null() { return Add(nullptr); }
  bool Bool(bool value) { return Add(value); }

  bool RawNumber(const char* /*hidden*/, std::size_t size, bool /*copy*/) {
    const std::string_view source = text_.substr(offset() - size, size);
    if (const auto integer = ParseInteger(source)) return Add(*integer);
    const bool word = source.find_first_of("NI") != std::string_view::npos;
    if (word && !ListsWord("NaN Infinity -Infinity", source)) return false;
    if (const auto number = ParseNumber(source); number && !AllDigits(source)) return Add(*number);
    Json number = Json::parse(source, nullptr, false);
    return Add(number.is_discarded() ? Odd(source) : std::move(number));
  }

  bool String(const char* data, std::size_t size, bool /*copy*/) {
    const std::string_view value(data, size);
    const auto source = SourceIfBroken(value);
    return Add(source ? Odd(*source) : Json(value));
  }

  bool Key(const char* data, std::size_t size, bool /*copy*/) {
    key_.assign(data, size);
    if (const auto source = SourceIfBroken(key_)) key_ = kBrokenKey + std::string(*source);
    if (open_.size() == 1) list_ = key_;
    last_end_ = offset();
    return true;
  }

  bool StartObject() { return Open(Json::object()); }
  bool StartArray() { return Open(Json::array()); }

  bool EndObject(std::size_t /*count*/) {
    const Json& object = *open_.back();
    open_.pop_back();
    if (take_row_ && open_.size() == 2) {
      if (offset() > taken_) take_row_(list_, object);
      if (open_.back()->is_array()) open_.back()->get_ref<Json::array_t&>().pop_back();
    }
    return true;
  }

  bool EndArray(std::size_t /*count*/) {
    open_.pop_back();
    return true;
  }

 private:
  static Json Odd(std::string_view source) {
    return Json::binary(std::vector<std::uint8_t>(source.begin(), source.end()));
  }

  // Of the string that has just ended.
  [[nodiscard]] std::optional<std::string_view> SourceIfBroken(std::string_view value) const {
    const std::size_t start = text_.find('"', last_end_);
    const std::string_view source = text_.substr(start, offset() - start);
    if (source == parsed_.substr(start, source.size()) && ValidUtf8Length(value) == value.size())
      return std::nullopt;
    return source;
  }

  Json& Place(Json value) {
    last_end_ = offset();
    if (open_.empty()) return root_ = std::move(value);
    Json& parent = *open_.back();
    return parent.is_array() ? parent.emplace_back(std::move(value))
                             : parent[key_] = std::move(value);
  }

  bool Add(Json value) {
    Place(std::move(value));
    return true;
  }

  bool Open(Json container) {
    too_deep_ = std::ssize(open_) == kMostJsonDepth;
    if (too_deep_) return false;
    open_.push_back(&Place(std::move(container)));
    return true;
  }

  std::string_view text_;
  std::string_view parsed_;
  rapidjson::MemoryStream stream_;
  const JsonRowTaker& take_row_;
  std::size_t taken_;
  Json root_;
  std::vector<Json*> open_;
  std::string key_;
  std::string list_;
  std::size_t last_end_ = 0;
  bool too_deep_ = false;
};

// NOLINTEND(bugprone-derived-method-shadowing-base-method)

Fault SyntaxFault(std::string_view text, std::size_t at, std::string_view cause) {
  const std::string_view before = text.substr(0, at);
  return {Reason::kCorrupt,
          fmt::format("JSON has a parse error at line {}, column {}: {}",
                      1 + std::ranges::count(before, '\n'), at - before.rfind('\n'), cause)};
}

std::string_view CauseOf(rapidjson::ParseErrorCode code) {
  if (code == rapidjson::kParseErrorTermination) return "Invalid value.";
  if (code == rapidjson::kParseErrorStringEscapeInvalid)
    return "A string has an unknown escape, or a control character that is not escaped.";
  return rapidjson::GetParseError_En(code);
}

// The parser stops at the two odd values. This overwrites the one at `at` with a plain one of the
// same length, which the builder looks past.
void HideOddValue(std::string& text, std::size_t at) {
  if (text[at] == '\\') return void(text[at + 2] = '0');
  const std::size_t size =
      std::min(text.find_first_not_of("0123456789+-.eE", at), text.size()) - at;
  text.replace(at, size, "0." + std::string(size - 2, '0'));
}

}  // namespace

Result<nlohmann::json> ParseJson(std::string_view text, const JsonRowTaker& take_row) {
  // Each odd value costs a parse up to it.
  constexpr std::size_t kMostBytesParsedAgain = 256 << 20;
  // The parser would take a zero byte for the end of the text.
  if (const std::size_t zero = text.find('\0'); zero != std::string_view::npos)
    return Fault{Reason::kCorrupt, fmt::format("JSON has a zero byte at offset {}", zero)};
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  std::string hidden;
  for (std::size_t taken = 0, again = 0; again <= kMostBytesParsedAgain; again += taken) {
    TreeBuilder builder(text, hidden.empty() ? text : hidden, take_row, taken);
    const rapidjson::ParseResult result = builder.Parse();
    const bool odd = result.Code() == rapidjson::kParseErrorNumberTooBig ||
                     result.Code() == rapidjson::kParseErrorStringUnicodeSurrogateInvalid;
    if (odd) {
      taken = result.Offset();
      if (hidden.empty()) hidden = text;
      HideOddValue(hidden, taken);
      continue;
    }
    if (builder.too_deep())
      return Fault{Reason::kTooLarge,
                   fmt::format("JSON nests deeper than {} levels", kMostJsonDepth)};
    if (result.IsError() && builder.offset() == text.size())
      return Fault{Reason::kTruncated, "JSON ends early"};
    if (const std::size_t valid = ValidUtf8Length(text); valid < text.size())
      return SyntaxFault(text, valid, "This is not UTF-8.");
    if (!result.IsError()) return std::move(builder.root());
    return SyntaxFault(text, result.Offset(), CauseOf(result.Code()));
  }
  return Fault{Reason::kUnsupported,
               "JSON holds too many numbers beyond float64, or halves of surrogate pairs"};
}

bool IsBrokenString(const nlohmann::json& value) {
  return value.is_binary() && value.get_binary().front() == '"';
}

bool IsTooLargeNumber(const nlohmann::json& value) {
  return value.is_binary() && !IsBrokenString(value);
}

std::string DumpJson(const nlohmann::json& value) {
  if (value.is_binary()) return {value.get_binary().begin(), value.get_binary().end()};
  if (value.is_number_float() && !std::isfinite(value.get<double>())) {
    const auto number = value.get<double>();
    return std::isnan(number) ? "NaN" : (number > 0 ? "Infinity" : "-Infinity");
  }
  if (value.is_primitive()) return value.dump();
  std::string items;
  for (auto item = value.begin(); item != value.end(); ++item) {
    if (!items.empty()) items += ',';
    if (value.is_object()) {
      const std::string& key = item.key();
      items += (key.starts_with(kBrokenKey) ? key.substr(1) : nlohmann::json(key).dump()) + ':';
    }
    items += DumpJson(*item);
  }
  return value.is_object() ? '{' + items + '}' : '[' + items + ']';
}

}  // namespace sureload
