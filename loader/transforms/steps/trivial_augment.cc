#include "loader/transforms/auto_augment.h"
#include "loader/transforms/step_values.h"

namespace sureload {
namespace {

struct TrivialAugmentStep : PixelStep {
  Result<Array> Alter(const Array& image, bool /*chw*/, Random& random) const override {
    constexpr AutoAugment::Extremes kWide{
        .shear = 0.99, .shift = {32, 32}, .degrees = 135, .factor = 0.99, .bits = 6};
    const std::int64_t magnitude = random.Below(options.bins);
    return options.ApplyOne(image, kWide, magnitude, random);
  }

  [[nodiscard]] bool moves_at_random() const override { return true; }

  AutoAugment options;
};

StepPointer ReadTrivialAugmentStep(const Node& value) {
  auto step = std::make_shared<TrivialAugmentStep>();
  step->options.Read(value, {});
  return step;
}

}  // namespace

constexpr StepType kTrivialAugmentStep = {
    .name = "trivial_augment",
    .schema = R"({"description": "As torchvision's TrivialAugmentWide.", "type": "object",
        "additionalProperties": false, "properties": {"num_magnitude_bins": {"type": "integer"},
        "interpolation": {"$ref": "#/$defs/interpolation"}, "fill": {"$ref":
        "#/$defs/numbers"}}})",
    .read = ReadTrivialAugmentStep,
    .bare = []() -> StepPointer { return std::make_shared<TrivialAugmentStep>(); },
};

}  // namespace sureload
