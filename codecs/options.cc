#include "codecs/options.h"

#include <fmt/core.h>

#include "codecs/probe.h"
#include "values/elements.h"
#include "values/text.h"

#include <algorithm>

namespace sureload {

Limits LimitsForFile(const Limits& limits, std::uint64_t file_size) {
  constexpr std::uint64_t kAlwaysAllowed = 128 << 20;
  constexpr std::uint64_t kMostRatio = 1 << 15;
  Limits own = limits;
  own.decoded_bytes = std::clamp(std::max(kAlwaysAllowed, SaturatedProduct(file_size, kMostRatio)),
                                 limits.decoded_bytes / 16, limits.decoded_bytes);
  return own;
}

std::optional<Fault> CheckDecodedSize(DType dtype, const Shape& shape, const Limits& limits) {
  const auto size = ByteSize(dtype, shape);
  if (size && *size <= limits.decoded_bytes) return std::nullopt;
  return Fault{
      Reason::kTooLarge,
      fmt::format("would decode to {}, over the limit of {}; raise limits.decoded_bytes "
                  "if it is real",
                  size ? ByteCount(*size) : "more than 8 EiB", ByteCount(limits.decoded_bytes))};
}

std::optional<Fault> CheckImageSize(std::int64_t height, std::int64_t width, int bytes_per_pixel,
                                    const Limits& limits) {
  const auto pixels = ByteSize(DType::kUint8, {height, width});
  if (!pixels || *pixels > limits.pixels) {
    return Fault{
        Reason::kTooLarge,
        fmt::format("image is {} x {}, over the limit of {} pixels; raise limits.pixels if "
                    "it is real",
                    width, height, limits.pixels)};
  }
  return CheckDecodedSize(DType::kUint8, {height, width, bytes_per_pixel}, limits);
}

}  // namespace sureload
