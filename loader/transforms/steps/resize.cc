#include "loader/transforms/image_size.h"
#include "loader/transforms/step_values.h"

namespace sureload {
namespace {

class ResizeStep : public GeometricStep {
 public:
  explicit ResizeStep(ImageSize size) : size_(size) {}

  std::optional<Fault> AddTo(Motion& motion, Random& /*random*/) const override {
    const auto [height, width] = size_;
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

 private:
  // With no width, the shorter side becomes the height, and the aspect is kept.
  ImageSize size_;
};

StepPointer ReadResizeStep(const Node& value) {
  ImageSize size;
  InterpolationKey interpolation;
  ReadShortOrLong(
      value,
      {{"size", [&](const Node& n) { size = ReadImageSize(n, true); }}, interpolation.handler()},
      true);
  return interpolation.Apply(std::make_shared<ResizeStep>(size));
}

}  // namespace

constexpr StepType kResizeStep = {
    .name = "resize",
    .schema = R"({"description": "The shorter side, or [height, width].", "$ref":
        "#/$defs/resampled_size"})",
    .read = ReadResizeStep,
};

}  // namespace sureload
