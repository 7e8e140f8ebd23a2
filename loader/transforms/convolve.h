#pragma once

#include <span>

#include "sureload/array.h"

// Filters over a pixel's neighbours, for photos as in colors.h.

namespace sureload {

/// By two kernels of odd sizes. The photo is reflected at its edges.
Array Convolve(const Array& photo, std::span<const float> across, std::span<const float> down);

/// As torchvision does it, which leaves the outermost pixels alone.
Array AdjustSharpness(const Array& photo, float factor);

}  // namespace sureload
