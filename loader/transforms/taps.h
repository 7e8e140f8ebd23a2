#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "loader/transforms/motion.h"

namespace sureload {

/// Pillow's bilinear or bicubic filter, widened by `spread` so that shrinking does not alias.
struct Filter {
  bool cubic = false;
  double spread = 1;

  [[nodiscard]] double support() const { return cubic ? 2 * spread : spread; }
  /// Weights are relative.
  [[nodiscard]] double operator()(double distance) const {
    if (!cubic) return std::max(0.0, spread - std::fabs(distance));
    const double x = std::fabs(distance) / spread;
    if (x >= 2) return 0;
    return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : ((2.5 - 0.5 * x) * x - 4) * x + 2;
  }
};

/// The input pixels, and their weights, that make each output pixel along one axis.
struct Taps {
  /// Taps for each pixel. Those that need fewer have zeros.
  std::int64_t count = 1;
  std::vector<std::int64_t> first;
  std::vector<float> weights;

  [[nodiscard]] std::int64_t size() const { return std::ssize(first); }
};

struct WarpTaps {
  /// The part of the canvas that they make. The rest is background.
  Region shown;
  Taps rows;
  Taps columns;

  /// The input that they read.
  [[nodiscard]] Region Footprint() const;
};

/// For an aligned motion. The input is `reduction` times smaller than the motion's source.
WarpTaps MakeTaps(const Motion& motion, Interpolation interpolation, int reduction);

}  // namespace sureload
