#include <nlohmann/json.hpp>

#include "loader/transforms/step.h"

namespace sureload {
namespace {

class HflipStep : public StepWith<GeometricStep, transform::Hflip> {
 public:
  using StepWith::StepWith;

  [[nodiscard]] SpecJson Describe() const override { return parameters().probability; }

  [[nodiscard]] std::string FindMistake() const override {
    const double probability = parameters().probability;
    return probability >= 0 && probability <= 1 ? "" : "the probability must be from 0 to 1";
  }

  std::optional<Fault> AddTo(Motion& motion, Random& random) const override {
    if (random.Uniform() < parameters().probability) motion.FlipColumns();
    return std::nullopt;
  }

  [[nodiscard]] bool moves_at_random() const override { return true; }
};

StepPointer ReadHflipStep(const Node& value) { return MakeStep<HflipStep>({value.Number()}); }

}  // namespace

constexpr StepType kHflipStep = {
    .name = "hflip",
    .schema = R"({"description": "The probability.", "type": "number", "minimum": 0, "maximum":
        1})",
    .read = ReadHflipStep,
    .bare = [] { return MakeStep<HflipStep>({}); },
    .adopt = Adopt<HflipStep>,
    .released_draw_key = 5,
};

}  // namespace sureload
