#include "loader/transforms/step_values.h"

namespace sureload {
namespace {

struct SamplePointsStep : SpatialStep {
  void AddTo(Scene& scene, Random& random) const override {
    scene.Pick(Scene::AtRandom{random, count});
  }
  [[nodiscard]] bool counts_points() const override { return true; }

  std::int64_t count = 0;
};

StepPointer ReadSamplePointsStep(const Node& value) {
  auto step = std::make_shared<SamplePointsStep>();
  step->count = ReadCount(value, 1, 1 << 24);
  return step;
}

}  // namespace

constexpr StepType kSamplePointsStep = {
    .name = "sample_points",
    .schema = R"({"description": "How many points are left.", "type": "integer", "minimum": 1})",
    .read = ReadSamplePointsStep,
};

}  // namespace sureload
