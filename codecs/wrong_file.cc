#include "codecs/wrong_file.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "codecs/compression.h"
#include "codecs/foreign_formats.h"
#include "codecs/registry.h"
#include "values/elements.h"
#include "values/text.h"

namespace sureload {
namespace {

std::string Opening(std::string_view text) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  text = Trim(text.substr(0, 128));
  return text.starts_with('<') ? Lower(text) : "";
}

}  // namespace

std::optional<Fault> FindPointer(Bytes bytes) {
  if (bytes.size() > 1024 || !AsText(bytes).starts_with("version https://git-lfs"))
    return std::nullopt;
  return Fault{Reason::kWrongFormat, "is a Git LFS pointer, not data; run `git lfs pull`"};
}

bool IsHtmlPage(std::string_view text) {
  const std::string start = Opening(text);
  return start.starts_with("<!doctype html") || start.starts_with("<html") ||
         start.starts_with("<head>");
}

std::optional<Fault> FindPlaceholder(Bytes bytes) {
  if (IsHtmlPage(AsText(bytes))) {
    return Fault{Reason::kWrongFormat, "is an HTML page, not data; download it again"};
  }
  if (Opening(AsText(bytes)).starts_with("<?xml")) {
    return Fault{Reason::kWrongFormat, "is an XML document, perhaps a server's error reply"};
  }
  return FindPointer(bytes);
}

Fault DescribeWrongFile(Bytes bytes, std::string_view wanted) {
  if (bytes.empty()) return {Reason::kEmpty, "is empty (0 bytes)"};
  if (auto fault = FindPlaceholder(bytes)) return *fault;
  const std::string_view text = AsText(bytes);
  if (AllZeros(text)) {
    return {Reason::kWrongFormat,
            fmt::format("is all zeros ({}); it was allocated but never written",
                        ByteCount(text.size()))};
  }
  const FileCodec* codec = Sniff(bytes);
  if (const std::string_view name = codec != nullptr ? codec->name : Name(CompressionOf(bytes));
      !name.empty()) {
    return {Reason::kWrongFormat, fmt::format("is a {} file, not {}", name, wanted)};
  }
  if (const std::string_view name = NameForeignFormat(bytes); !name.empty()) {
    return {
        Reason::kUnsupported,
        fmt::format("is {}, which we do not decode; convert it, or read it with `format: bytes`",
                    name)};
  }
  const auto start = std::span(reinterpret_cast<const unsigned char*>(text.data()),
                               std::min<std::size_t>(text.size(), 8));
  return {Reason::kWrongFormat,
          fmt::format("is not {}: it begins with the bytes {:02x}", wanted, fmt::join(start, " "))};
}

Fault Doubt(std::string_view message, std::optional<Array> remains) {
  return {.reason = Reason::kSuspect,
          .message = fmt::format(
              "{}; to load such files, add the rule {{reason: suspect, action: keep}}", message),
          .remains = std::move(remains)};
}

Fault GoesOn(std::string_view format, std::uint64_t extra, const Array& remains) {
  return Doubt(fmt::format("{} has {} bytes more than its shape {} needs", format, extra,
                           ToString(remains.shape())),
               remains);
}

Fault MayEndInsideNumber(std::string_view format) {
  return Doubt(
      fmt::format("{} has no line end after its last number, which may be cut short", format));
}

Fault EndsEarly(std::string_view format, std::uint64_t size, std::uint64_t promised) {
  return {Reason::kTruncated, fmt::format("{} ends after {} of {} bytes", format, size, promised)};
}

}  // namespace sureload
