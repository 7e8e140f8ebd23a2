#include "loader/transforms/step_values.h"

namespace sureload {
namespace {

struct RotateStep : GeometricStep {
  std::optional<Fault> AddTo(Motion& motion, Random& random) const override {
    motion.Turn({.angle = -degrees.Draw(random)});
    return std::nullopt;
  }

  [[nodiscard]] bool moves_at_random() const override { return true; }
  [[nodiscard]] bool resamples() const override { return true; }
  [[nodiscard]] bool may_pad() const override { return true; }

  Interval degrees;
};

StepPointer ReadRotateStep(const Node& value) {
  auto step = std::make_shared<RotateStep>();
  InterpolationKey interpolation;
  ReadShortOrLong(value,
                  {{"degrees", [&](const Node& n) { step->degrees = ReadDegrees(n); }},
                   interpolation.handler()},
                  true);
  return interpolation.Apply(step);
}

}  // namespace

constexpr StepType kRotateStep = {
    .name = "rotate",
    .schema = R"({"description": "Degrees either way, or [min, max] anticlockwise.", "anyOf":
        [{"$ref": "#/$defs/interval"}, {"description": "By name.", "type": "object",
        "additionalProperties": false, "properties": {"degrees": {"$ref": "#/$defs/interval"},
        "interpolation": {"$ref": "#/$defs/interpolation"}}}]})",
    .read = ReadRotateStep,
};

}  // namespace sureload
