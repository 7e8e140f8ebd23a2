#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

#include "sureload/spec.h"

namespace sureload {

using Bytes = std::span<const std::byte>;

struct ImageOptions {
  Color color = Color::kRgb;
  Limits limits;
};

/// The limits for a file of this size. One damaged byte can make a tiny file claim gigabytes, and
/// where blank parts take no room nothing shows the claim to be false. So beyond 128 MiB and a 16th
/// of `decoded_bytes`, a file may decode to only 32,768 times its size.
Limits LimitsForFile(const Limits& limits, std::uint64_t file_size);

/// A `too_large` fault if such an array would pass `limits.decoded_bytes`.
std::optional<Fault> CheckDecodedSize(DType dtype, const Shape& shape, const Limits& limits);
/// The same for an image, which `limits.pixels` bounds too.
std::optional<Fault> CheckImageSize(std::int64_t height, std::int64_t width, int bytes_per_pixel,
                                    const Limits& limits);

}  // namespace sureload
