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

/// A `too_large` fault if such an array would pass `limits.decoded_bytes`.
std::optional<Fault> CheckDecodedSize(DType dtype, const Shape& shape, const Limits& limits);
/// The same for an image, which `limits.pixels` bounds too.
std::optional<Fault> CheckImageSize(std::int64_t height, std::int64_t width, int bytes_per_pixel,
                                    const Limits& limits);

}  // namespace sureload
