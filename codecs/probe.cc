#include "codecs/probe.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "codecs/byte_view.h"
#include "values/text.h"

namespace sureload {
namespace {

constexpr std::uint64_t kLeastFetched = 16 << 10;
constexpr std::uint64_t kLargest = std::numeric_limits<std::uint64_t>::max();

}  // namespace

std::uint64_t SaturatedSum(std::uint64_t a, std::uint64_t b) {
  return b > kLargest - a ? kLargest : a + b;
}

std::uint64_t SaturatedProduct(std::uint64_t a, std::uint64_t b) {
  return a != 0 && b > kLargest / a ? kLargest : a * b;
}

Probe::Probe(std::span<const std::byte> bytes) : size_(bytes.size()), window_(AsText(bytes)) {}

std::string_view Probe::Peek(std::uint64_t offset, std::uint64_t length) {
  if (offset >= size_) return {};
  length = std::min(length, size_ - offset);
  if (offset < start_ || offset + length > start_ + window_.size()) {
    window_ = {};
    buffer_.resize(std::min(std::max(length, kLeastFetched), size_ - offset));
    fetch_(offset, std::as_writable_bytes(std::span(buffer_)));
    window_ = buffer_;
    start_ = offset;
  }
  return window_.substr(offset - start_, length);
}

bool Probe::Require(std::uint64_t offset, std::uint64_t length) {
  const std::uint64_t end = SaturatedSum(offset, length);
  needed_ = std::max(needed_, end);
  return end <= size_;
}

std::uint64_t Probe::Number(std::uint64_t offset, int width) {
  if (!Require(offset, width)) return 0;
  return ByteView{std::as_bytes(std::span(Peek(offset, width))), big_endian_}.Read(0, width);
}

std::optional<Fault> Probe::Verdict(std::string_view format) const {
  if (needed_ > size_) {
    return Fault{Reason::kTruncated, fmt::format("{} ends after {} bytes, and needs at least {}",
                                                 format, size_, needed_)};
  }
  if (!lacks_.empty())
    return Fault{Reason::kTruncated, fmt::format("{} ends before {}", format, lacks_)};
  if (damage_.empty()) return std::nullopt;
  return Fault{Reason::kCorrupt, fmt::format("{} is damaged: {}", format, damage_)};
}

}  // namespace sureload
