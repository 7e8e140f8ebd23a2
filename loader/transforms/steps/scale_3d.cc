#include "loader/transforms/step_values.h"

namespace sureload {
namespace {

struct Scale3dStep : SpatialStep {
  void AddTo(Scene& scene, Random& random) const override { scene.Scale(scale.Draw(random)); }

  Interval scale;
};

StepPointer ReadScale3dStep(const Node& value) {
  auto step = std::make_shared<Scale3dStep>();
  step->scale = ReadInterval(value, 1e-6, 1e6);
  return step;
}

}  // namespace

constexpr StepType kScale3dStep = {
    .name = "scale_3d",
    .schema = R"({"description": "The factor, as [min, max].", "$ref": "#/$defs/interval"})",
    .read = ReadScale3dStep,
};

}  // namespace sureload
