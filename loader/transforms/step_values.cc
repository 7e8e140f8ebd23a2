#include "loader/transforms/step_values.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace sureload {
namespace {

class InterpolatedStep : public GeometricStep {
 public:
  InterpolatedStep(StepPointer step, Interpolation wanted)
      : step_(std::move(step)), wanted_(wanted) {}

  std::optional<Fault> AddTo(Motion& motion, Random& random) const override {
    motion.Prefer(wanted_);
    return step_->geometric()->AddTo(motion, random);
  }

  [[nodiscard]] bool moves_at_random() const override { return step_->moves_at_random(); }
  [[nodiscard]] bool resamples() const override { return true; }
  [[nodiscard]] Size size() const override { return step_->geometric()->size(); }
  [[nodiscard]] bool may_pad() const override { return step_->geometric()->may_pad(); }

 private:
  StepPointer step_;
  Interpolation wanted_;
};

}  // namespace

double ReadFinite(const Node& node) {
  const double value = node.Number();
  if (!std::isfinite(value)) node.Fail("must be finite");
  return value;
}

double ReadWithin(const Node& node, double least, double most) {
  const double value = node.Number();
  if (value >= least && value <= most) return value;
  node.Fail(fmt::format("must be from {} to {}", least, most));
}

std::int64_t ReadCount(const Node& node, std::int64_t least, std::int64_t most) {
  const std::int64_t value = node.Integer();
  if (value < least || value > most) node.Fail(fmt::format("must be from {} to {}", least, most));
  return value;
}

Interval ReadInterval(const Node& node, double least, double most) {
  const std::vector<Node> ends = node.Items();
  if (ends.empty() || ends.size() > 2) node.Fail("expected a number, or [min, max]");
  const Interval interval{ReadWithin(ends.front(), least, most),
                          ReadWithin(ends.back(), least, most)};
  if (interval.low > interval.high) node.Fail("expected [min, max], in that order");
  return interval;
}

Interval ReadSpread(const Node& node, double center, double least, double most) {
  if (node.is_list()) return ReadInterval(node, least, most);
  const double spread = ReadWithin(node, 0, most - center);
  return {std::max(center - spread, least), center + spread};
}

void ReadShortOrLong(const Node& node, const std::vector<Node::Handler>& handlers, bool required) {
  if (!node.is_map()) return handlers[0].second(node);
  node.Read(handlers);
  const auto is_first = [&](const auto& entry) { return entry.first == handlers[0].first; };
  if (required && std::ranges::none_of(node.Entries(), is_first))
    node.Fail(fmt::format("needs `{}`", handlers[0].first));
}

StepPointer InterpolationKey::Apply(StepPointer step) const {
  if (!wanted_) return step;
  return std::make_shared<InterpolatedStep>(std::move(step), *wanted_);
}

}  // namespace sureload
