#include "loader/transforms/colors.h"
#include "loader/transforms/step_values.h"

namespace sureload {
namespace {

struct SolarizeStep : PixelStep {
  Result<Array> Alter(const Array& image, bool /*chw*/, Random& random) const override {
    if (random.Uniform() < probability) Solarize(image, threshold);
    return image;
  }
  [[nodiscard]] bool fixed() const override { return probability == 1; }

  double threshold = 0;
  double probability = 0.5;
};

StepPointer ReadSolarizeStep(const Node& value) {
  auto step = std::make_shared<SolarizeStep>();
  ReadShortOrLong(value,
                  {{"threshold", [&](const Node& n) { step->threshold = ReadWithin(n, 0, 255); }},
                   {"p", [&](const Node& n) { step->probability = ReadProbability(n); }}},
                  true);
  if (step->threshold > 0 && step->threshold < 1)
    value.Fail("the threshold is a level, from 0 to 255");
  return step;
}

}  // namespace

constexpr StepType kSolarizeStep = {
    .name = "solarize",
    .schema = R"({"description": "The threshold, from 0 to 255.", "anyOf": [{"type": "number"},
        {"description": "By name.", "type": "object", "additionalProperties": false,
        "properties": {"threshold": {"type": "number"}, "p": {"$ref": "#/$defs/probability"}}}]})",
    .read = ReadSolarizeStep,
};

}  // namespace sureload
