#include "loader/transforms/step_values.h"

namespace sureload {
namespace {

struct CropRangeStep : SpatialStep {
  void AddTo(Scene& scene, Random& /*random*/) const override { scene.Pick(range); }
  [[nodiscard]] bool drops_rows() const override { return true; }

  Scene::Within range;
};

StepPointer ReadCropRangeStep(const Node& value) {
  const std::vector<double> ends = ReadNumbers(value);
  if (ends.size() == 6 && ends[0] < ends[3] && ends[1] < ends[4] && ends[2] < ends[5]) {
    auto step = std::make_shared<CropRangeStep>();
    step->range = {{ends[0], ends[1], ends[2]}, {ends[3], ends[4], ends[5]}};
    return step;
  }
  value.Fail("expected [x, y, z] of the low corner and then of the high one, in one list");
}

}  // namespace

constexpr StepType kCropRangeStep = {
    .name = "crop_range",
    .schema = R"({"description": "[x min, y min, z min, x max, y max, z max].", "type": "array",
        "items": {"type": ["number", "string"]}, "minItems": 6, "maxItems": 6})",
    .read = ReadCropRangeStep,
};

}  // namespace sureload
