#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "loader/transforms/image_size.h"
#include "loader/transforms/step.h"
#include "values/elements.h"

namespace sureload {
namespace {

class RandomCropStep : public StepWith<GeometricStep, transform::RandomCrop> {
 public:
  using StepWith::StepWith;

  [[nodiscard]] SpecJson Describe() const override {
    return {parameters().height, parameters().width};
  }

  [[nodiscard]] std::string FindMistake() const override {
    return FindSizeMistake(parameters().height, parameters().width);
  }

  Result<bool> AddTo(WarpBuilder& warp, Random& random) const override {
    const auto [height, width] = parameters();
    if (height <= warp.height() && width <= warp.width())
      return warp.Cut(warp.PlaceAtRandom(height, width, random));
    return Fault{Reason::kShape,
                 fmt::format("is {} x {}, too small for a random_crop of {} x {}", warp.height(),
                             warp.width(), height, width),
                 fmt::format("at least {}", ToString(Shape{height, width})),
                 ToString(Shape{warp.height(), warp.width()})};
  }

  [[nodiscard]] bool crops_at_random() const override { return true; }
};

StepPointer ReadRandomCropStep(const Node& value) {
  const auto [height, width] = ReadImageSize(value);
  return MakeStep<RandomCropStep>({height, width});
}

}  // namespace

constexpr StepType kRandomCropStep = {
    .name = "random_crop",
    .schema = kSizeSchema,
    .read = ReadRandomCropStep,
    .adopt = Adopt<RandomCropStep>,
    .released_draw_key = 3,
};

}  // namespace sureload
