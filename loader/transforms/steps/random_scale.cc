#include "loader/transforms/step_values.h"

namespace sureload {
namespace {

struct RandomScaleStep : GeometricStep {
  std::optional<Fault> AddTo(Motion& motion, Random& random) const override {
    motion.Scale(scale.Draw(random));
    return std::nullopt;
  }

  [[nodiscard]] bool moves_at_random() const override { return true; }
  [[nodiscard]] bool resamples() const override { return true; }
  [[nodiscard]] Size size() const override {
    return scale.low < scale.high ? Size::kDrawn : Size::kFollows;
  }

  Interval scale;
};

StepPointer ReadRandomScaleStep(const Node& value) {
  auto step = std::make_shared<RandomScaleStep>();
  InterpolationKey interpolation;
  ReadShortOrLong(value,
                  {{"scale", [&](const Node& n) { step->scale = ReadInterval(n, 0.001, 100); }},
                   interpolation.handler()},
                  true);
  return interpolation.Apply(step);
}

}  // namespace

constexpr StepType kRandomScaleStep = {
    .name = "random_scale",
    .schema = R"({"description": "The factor, as [min, max].", "anyOf": [{"$ref":
        "#/$defs/interval"}, {"description": "By name.", "type": "object",
        "additionalProperties": false, "properties": {"scale": {"$ref": "#/$defs/interval"},
        "interpolation": {"$ref": "#/$defs/interpolation"}}}]})",
    .read = ReadRandomScaleStep,
};

}  // namespace sureload
