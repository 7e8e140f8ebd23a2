#include "loader/transforms/step_values.h"

namespace sureload {
namespace {

class VflipStep : public GeometricStep {
 public:
  explicit VflipStep(double probability = 0.5) : probability_(probability) {}

  std::optional<Fault> AddTo(Motion& motion, Random& random) const override {
    if (random.Uniform() < probability_) motion.FlipRows();
    return std::nullopt;
  }

  [[nodiscard]] bool moves_at_random() const override { return true; }

 private:
  double probability_;
};

StepPointer ReadVflipStep(const Node& value) {
  return std::make_shared<VflipStep>(ReadProbability(value));
}

}  // namespace

constexpr StepType kVflipStep = {
    .name = "vflip",
    .schema = R"({"$ref": "#/$defs/probability"})",
    .read = ReadVflipStep,
    .bare = []() -> StepPointer { return std::make_shared<VflipStep>(); },
};

}  // namespace sureload
