#include "loader/transforms/step_values.h"

namespace sureload {
namespace {

class NegateStep : public SpatialStep {
 public:
  NegateStep(bool x, double probability)
      : mirror_(x ? Matrix::Stretch(-1, 1) : Matrix::Stretch(1, -1)), probability_(probability) {}

  void AddTo(Scene& scene, Random& random) const override {
    if (random.Uniform() < probability_) scene.Move(mirror_);
  }

 private:
  Matrix mirror_;
  double probability_;
};

template <bool kX>
constexpr StepType NegateType(std::string_view name) {
  return {
      .name = name,
      .schema = R"({"$ref": "#/$defs/probability"})",
      .read = [](const Node& value) -> StepPointer {
        return std::make_shared<NegateStep>(kX, ReadProbability(value));
      },
      .bare = []() -> StepPointer { return std::make_shared<NegateStep>(kX, 0.5); },
  };
}

}  // namespace

constexpr StepType kFlipXStep = NegateType<true>("flip_x");
constexpr StepType kFlipYStep = NegateType<false>("flip_y");

}  // namespace sureload
