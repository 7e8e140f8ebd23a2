#include "loader/transforms/step_values.h"

namespace sureload {
namespace {

class HflipStep : public GeometricStep {
 public:
  explicit HflipStep(double probability = 0.5) : probability_(probability) {}

  std::optional<Fault> AddTo(Motion& motion, Random& random) const override {
    if (random.Uniform() < probability_) motion.FlipColumns();
    return std::nullopt;
  }

  [[nodiscard]] bool moves_at_random() const override { return true; }

 private:
  double probability_;
};

StepPointer ReadHflipStep(const Node& value) {
  return std::make_shared<HflipStep>(ReadProbability(value));
}

}  // namespace

constexpr StepType kHflipStep = {
    .name = "hflip",
    .schema = R"({"description": "The probability.", "type": "number", "minimum": 0, "maximum":
        1})",
    .read = ReadHflipStep,
    .bare = []() -> StepPointer { return std::make_shared<HflipStep>(); },
};

}  // namespace sureload
