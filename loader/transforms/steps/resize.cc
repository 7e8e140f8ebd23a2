#include <nlohmann/json.hpp>

#include "loader/transforms/image_size.h"
#include "loader/transforms/step_values.h"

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

  std::optional<Fault> AddTo(Motion& motion, Random& /*random*/) const override {
    const auto [height, width] = parameters();
    if (width > 0) {
      motion.Resize(height, width);
    } else if (motion.height() <= motion.width()) {
      motion.Resize(height, height * motion.width() / motion.height());
    } else {
      motion.Resize(height * motion.height() / motion.width(), height);
    }
    return std::nullopt;
  }

  [[nodiscard]] bool resamples() const override { return true; }
  [[nodiscard]] Size size() const override { return Size::kFixed; }
};

StepPointer ReadResizeStep(const Node& value) {
  ImageSize size;
  InterpolationKey interpolation;
  ReadShortOrLong(
      value,
      {{"size", [&](const Node& n) { size = ReadImageSize(n, true); }}, interpolation.handler()},
      true);
  return interpolation.Apply(MakeStep<ResizeStep>({size.height, size.width}));
}

}  // namespace

constexpr StepType kResizeStep = {
    .name = "resize",
    .schema = R"({"description": "The shorter side, or [height, width].", "$ref":
        "#/$defs/resampled_size"})",
    .read = ReadResizeStep,
    .adopt = Adopt<ResizeStep>,
};

}  // namespace sureload
