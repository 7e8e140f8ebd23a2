#include <array>

#include "loader/transforms/colors.h"
#include "loader/transforms/step_values.h"

namespace sureload {
namespace {

struct ColorJitterStep : PixelStep {
  Result<Array> Alter(const Array& image, bool /*chw*/, Random& random) const override {
    constexpr std::array kAdjustments = {AdjustBrightness, AdjustContrast, AdjustSaturation,
                                         AdjustHue};
    std::array order = {0, 1, 2, 3};
    for (int i = 3; i > 0; --i) std::swap(order.at(i), order.at(random.Below(i + 1)));
    for (const int i : order) {
      if (const auto& factor = factors.at(i))
        kAdjustments.at(i)(image, static_cast<float>(factor->Draw(random)));
    }
    return image;
  }

  std::array<std::optional<Interval>, 4> factors;
};

StepPointer ReadColorJitterStep(const Node& value) {
  if (!value.is_map()) value.Fail("expected keys, as in {brightness: 0.4, hue: 0.1}");
  auto step = std::make_shared<ColorJitterStep>();
  const auto factor = [&](std::size_t i) {
    return [&, i](const Node& n) { step->factors.at(i) = ReadSpread(n, 1, 0, 100); };
  };
  value.Read({{"brightness", factor(0)},
              {"contrast", factor(1)},
              {"saturation", factor(2)},
              {"hue", [&](const Node& n) { step->factors[3] = ReadSpread(n, 0, -0.5, 0.5); }}});
  return step;
}

}  // namespace

constexpr StepType kColorJitterStep = {
    .name = "color_jitter",
    .schema = R"({"description": "As torchvision's ColorJitter.", "type": "object",
        "additionalProperties": false, "properties": {"brightness": {"$ref":
        "#/$defs/interval"}, "contrast": {"$ref": "#/$defs/interval"}, "saturation": {"$ref":
        "#/$defs/interval"}, "hue": {"$ref": "#/$defs/interval"}}})",
    .read = ReadColorJitterStep,
};

}  // namespace sureload
