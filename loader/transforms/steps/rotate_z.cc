#include <cmath>
#include <numbers>

#include "loader/transforms/step_values.h"

namespace sureload {
namespace {

struct RotateZStep : SpatialStep {
  void AddTo(Scene& scene, Random& random) const override {
    const double angle = degrees.Draw(random) * std::numbers::pi / 180;
    scene.Move({std::cos(angle), -std::sin(angle), 0, std::sin(angle), std::cos(angle), 0});
  }

  Interval degrees;
};

StepPointer ReadRotateZStep(const Node& value) {
  auto step = std::make_shared<RotateZStep>();
  step->degrees = ReadDegrees(value);
  return step;
}

}  // namespace

constexpr StepType kRotateZStep = {
    .name = "rotate_z",
    .schema = R"({"description": "Degrees either way, or [min, max] from x towards y.", "$ref":
        "#/$defs/interval"})",
    .read = ReadRotateZStep,
};

}  // namespace sureload
