#include <algorithm>

#include "loader/transforms/image_size.h"
#include "loader/transforms/step_values.h"

namespace sureload {
namespace {

struct LetterboxStep : GeometricStep {
  std::optional<Fault> AddTo(Motion& motion, Random& /*random*/) const override {
    motion.Scale(std::min(static_cast<double>(box.height) / static_cast<double>(motion.height()),
                          static_cast<double>(box.width) / static_cast<double>(motion.width())));
    motion.Cut({(motion.height() - box.height) / 2, (motion.width() - box.width) / 2, box.height,
                box.width});
    return std::nullopt;
  }

  [[nodiscard]] bool resamples() const override { return true; }
  [[nodiscard]] Size size() const override { return Size::kFixed; }
  [[nodiscard]] bool may_pad() const override { return true; }

  ImageSize box;
};

StepPointer ReadLetterboxStep(const Node& value) {
  auto step = std::make_shared<LetterboxStep>();
  InterpolationKey interpolation;
  ReadShortOrLong(
      value,
      {{"size", [&](const Node& n) { step->box = ReadImageSize(n); }}, interpolation.handler()},
      true);
  return interpolation.Apply(step);
}

}  // namespace

constexpr StepType kLetterboxStep = {
    .name = "letterbox",
    .schema = R"({"description": "A side, or [height, width].", "$ref": "#/$defs/resampled_size"})",
    .read = ReadLetterboxStep,
};

}  // namespace sureload
