#include <fmt/core.h>

#include <algorithm>

#include "codecs/registry.h"
#include "codecs/wrong_file.h"
#include "values/elements.h"
#include "values/encoding.h"
#include "values/text.h"

namespace sureload {
namespace {

Result<Array> ReadText(const Array& file, std::string_view path) {
  if (auto fault = FindPointer(file.bytes())) return *fault;
  const auto text = ToUtf8(file.text());
  if (!text) return Fault{Reason::kCorrupt, "text is not valid UTF-16"};
  const std::size_t valid = std::min(ValidUtf8Length(*text), text->find('\0'));
  if (valid == text->size()) {
    const std::string name = Lower(path);
    const bool promises_plain =
        name.ends_with(".txt") || name.ends_with(".csv") || name.ends_with(".tsv");
    if (!promises_plain || !IsHtmlPage(*text)) return TextArray(*text);
    return Fault{.reason = Reason::kSuspect,
                 .message =
                     "is an HTML page, as a failed download leaves; if that is meant, add the rule "
                     "{reason: suspect, action: keep}",
                 .remains = TextArray(*text)};
  }
  if (valid == 0) return DescribeWrongFile(file.bytes(), "UTF-8 text");
  return Fault{
      Reason::kCorrupt,
      fmt::format("is not UTF-8 text from byte {} on; for another encoding use `format: bytes`",
                  valid)};
}

Decoded DecodeText(FileBytes& file, const DecodeRequest& request) {
  return Decoded::Only(ReadText(file.Whole(), request.path));
}

}  // namespace

constexpr FileCodec kTextCodec = {
    .name = "text",
    .format = Format::kText,
    .empty = [](const Field&) { return TextArray(""); },
    .decode = DecodeText,
};

}  // namespace sureload
