#pragma once

#include <optional>
#include <vector>

#include "loader/transforms/step.h"

// Values that several steps take. The readers throw SpecError.

namespace sureload {

struct Interval {
  double low = 0;
  double high = 0;

  double Draw(Random& random) const { return random.Uniform(low, high); }
};

double ReadFinite(const Node& node);
double ReadWithin(const Node& node, double least, double most);
std::int64_t ReadCount(const Node& node, std::int64_t least, std::int64_t most);
inline double ReadProbability(const Node& node) { return ReadWithin(node, 0, 1); }
/// [min, max], or one number for both.
Interval ReadInterval(const Node& node, double least, double most);
/// [min, max], or how far either end is from `center`.
Interval ReadSpread(const Node& node, double center, double least, double most);
inline Interval ReadDegrees(const Node& node) { return ReadSpread(node, 0, -360, 360); }

/// Reads a map by its handlers. Any other value goes to the first, whose key is required if
/// `required` is set.
void ReadShortOrLong(const Node& node, const std::vector<Node::Handler>& handlers, bool required);

/// The key that each geometric step has if it resamples.
class InterpolationKey {
 public:
  [[nodiscard]] Node::Handler handler() {
    return {"interpolation", [this](const Node& n) { wanted_ = n.Choice<Interpolation>(); }};
  }
  /// The step, with what the key said.
  [[nodiscard]] StepPointer Apply(StepPointer step) const;

 private:
  std::optional<Interpolation> wanted_;
};

}  // namespace sureload
