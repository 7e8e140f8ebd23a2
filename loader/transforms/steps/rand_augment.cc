#include "loader/transforms/auto_augment.h"
#include "loader/transforms/step_values.h"

namespace sureload {
namespace {

struct RandAugmentStep : PixelStep {
  Result<Array> Alter(const Array& image, bool /*chw*/, Random& random) const override {
    const auto reach = [&](int axis) {
      return 150.0 / 331 * static_cast<double>(image.shape()[axis]);
    };
    const AutoAugment::Extremes extremes{
        .shear = 0.3, .shift = {reach(1), reach(0)}, .degrees = 30, .factor = 0.9, .bits = 4};
    Array altered = image;
    for (std::int64_t i = 0; i < operations; ++i)
      altered = options.ApplyOne(altered, extremes, magnitude, random);
    return altered;
  }

  [[nodiscard]] bool moves_at_random() const override { return true; }

  AutoAugment options;
  std::int64_t operations = 2;
  std::int64_t magnitude = 9;
};

StepPointer ReadRandAugmentStep(const Node& value) {
  auto step = std::make_shared<RandAugmentStep>();
  step->options.Read(
      value, {{"num_ops", [&](const Node& n) { step->operations = ReadCount(n, 0, 100); }},
              {"magnitude", [&](const Node& n) { step->magnitude = ReadCount(n, 0, 1000); }}});
  if (step->magnitude >= step->options.bins)
    value.Fail("magnitude must be below num_magnitude_bins");
  return step;
}

}  // namespace

constexpr StepType kRandAugmentStep = {
    .name = "rand_augment",
    .schema = R"({"description": "As torchvision's RandAugment.", "type": "object",
        "additionalProperties": false, "properties": {"num_ops": {"type": "integer"},
        "magnitude": {"type": "integer"}, "num_magnitude_bins": {"type": "integer"},
        "interpolation": {"$ref": "#/$defs/interpolation"}, "fill": {"$ref":
        "#/$defs/numbers"}}})",
    .read = ReadRandAugmentStep,
    .bare = []() -> StepPointer { return std::make_shared<RandAugmentStep>(); },
};

}  // namespace sureload
