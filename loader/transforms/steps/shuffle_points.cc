#include "loader/transforms/step_values.h"

namespace sureload {
namespace {

struct ShufflePointsStep : SpatialStep {
  void AddTo(Scene& scene, Random& random) const override { scene.Pick(Scene::AtRandom{random}); }
};

}  // namespace

constexpr StepType kShufflePointsStep = {
    .name = "shuffle_points",
    .bare = []() -> StepPointer { return std::make_shared<ShufflePointsStep>(); },
};

}  // namespace sureload
