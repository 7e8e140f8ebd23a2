#include <nlohmann/json.hpp>

#include "loader/transforms/image_size.h"
#include "loader/transforms/step.h"

namespace sureload {
namespace {

class ResizeStep : public StepWith<GeometricStep, transform::Resize> {
 public:
  using StepWith::StepWith;

  [[nodiscard]] SpecJson Describe() const override {
    const auto [height, width] = parameters();
    return width == 0 ? SpecJson(height) : SpecJson{height, width};
  }

  [[nodiscard]] std::string FindMistake() const override {
    return FindSizeMistake(parameters().height, parameters().width == 0 ? 1 : parameters().width);
  }

  Result<bool> AddTo(WarpBuilder& warp, Random& /*random*/) const override {
    const auto [height, width] = parameters();
    const Region all{0, 0, warp.height(), warp.width()};
    if (width > 0) return warp.Rescale(all, height, width);
    return all.height <= all.width ? warp.Rescale(all, height, height * all.width / all.height)
                                   : warp.Rescale(all, height * all.height / all.width, height);
  }
};

StepPointer ReadResizeStep(const Node& value) {
  const auto [height, width] = ReadImageSize(value, true);
  return MakeStep<ResizeStep>({height, width});
}

}  // namespace

constexpr StepType kResizeStep = {
    .name = "resize",
    .schema = R"({"description": "The shorter side, or [height, width].", "$ref":
        "#/$defs/size"})",
    .read = ReadResizeStep,
    .adopt = Adopt<ResizeStep>,
};

}  // namespace sureload
