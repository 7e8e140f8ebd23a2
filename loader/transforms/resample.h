#pragma once

#include <array>

#include "loader/transforms/warp.h"

// Applies taps to [H, W] or [H, W, C] images. In both, `image` covers `region` of the taps' input.

namespace sureload {

/// For any real dtype. Integers are rounded.
Array Resample(const Array& image, const Region& region, const WarpTaps& taps);

/// What the fast path does to each resampled value, once that is rounded.
struct Finish {
  std::array<float, 3> factor = {1, 1, 1};
  std::array<float, 3> offset = {0, 0, 0};
  DType dtype = DType::kUint8;
  bool chw = false;
};

/// The fast path, for uint8 with three channels, in one pass and with the widest vectors that this
/// CPU has. `out` has the finish's dtype, which is uint8 or float32.
void ResampleRgb(const Array& image, const Region& region, const WarpTaps& taps,
                 const Finish& finish, const Array& out);

}  // namespace sureload
