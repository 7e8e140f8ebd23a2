#pragma once

#include <array>
#include <span>

#include "loader/transforms/taps.h"
#include "values/elements.h"

// Resamples [H, W] or [H, W, C] images. With taps, `image` covers `region` of their input.

namespace sureload {

/// For any real dtype, which must hold `background`. Integers are rounded.
Array Resample(const Array& image, const Region& region, const WarpTaps& taps, const Motion& motion,
               double background);

/// The same for a motion that is not aligned. `background` repeats over the channels.
Array ResampleTurned(const Array& image, const Motion& motion, Interpolation interpolation,
                     std::span<const double> background);

/// What the fast path does to each resampled value, once that is rounded.
struct Finish {
  std::array<float, 3> factor = {1, 1, 1};
  std::array<float, 3> offset = {0, 0, 0};
  DType dtype = DType::kUint8;
  bool chw = false;
};

/// The fast path, for uint8 with three channels, in one pass and with the widest vectors that this
/// CPU has. `out` is the whole canvas, in the finish's dtype, which is uint8 or float32.
void ResampleRgb(const Array& image, const Region& region, const WarpTaps& taps,
                 const Finish& finish, double background, const Array& out);

/// A filter's sum as an element.
template <typename T, typename Sum>
T ToElement(Sum sum) {
  if constexpr (std::is_same_v<T, std::uint8_t>) {
    return static_cast<T>(std::clamp(static_cast<int>(sum + Sum{0.5}), 0, 255));
  } else if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(std::clamp<long double>(
        std::floor(sum + 0.5), std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
  } else {
    return Narrow<T>(sum);
  }
}

}  // namespace sureload
