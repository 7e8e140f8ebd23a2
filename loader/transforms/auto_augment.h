#pragma once

#include <vector>

#include "loader/transforms/step.h"

namespace sureload {

/// The 14 operations that RandAugment and TrivialAugment draw from, with their common options.
struct AutoAugment {
  /// What the highest magnitude does.
  struct Extremes {
    double shear;
    Point shift;
    double degrees;
    /// How far from 1 the factors of brightness and the like are.
    double factor;
    /// How many posterising takes away.
    double bits;
  };

  /// Reads a step's keys: `own`, and ours. Throws SpecError.
  void Read(const Node& value, std::vector<Node::Handler> own);
  /// Draws an operation and its direction. It may write to `image`.
  [[nodiscard]] Array ApplyOne(const Array& image, const Extremes& extremes, std::int64_t magnitude,
                               Random& random) const;

  std::int64_t bins = 31;
  Interpolation interpolation = Interpolation::kNearest;
  std::vector<double> fill = {0};
};

}  // namespace sureload
