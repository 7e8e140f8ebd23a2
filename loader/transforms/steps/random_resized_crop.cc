#include <algorithm>
#include <cmath>

#include "loader/transforms/image_size.h"
#include "loader/transforms/step_values.h"

namespace sureload {
namespace {

Interval ReadEnds(const Node& node) {
  const std::vector<double> ends = ReadNumbers(node);
  const bool fine = ends.size() == 2 && ends[0] > 0 && ends[0] <= ends[1] && ends[1] < 1e6;
  if (!fine) node.Fail("expected [min, max], above 0");
  return {ends[0], ends[1]};
}

struct RandomResizedCropStep : GeometricStep {
  std::optional<Fault> AddTo(Motion& motion, Random& random) const override {
    motion.Cut(Draw(motion, random));
    motion.Resize(box.height, box.width);
    return std::nullopt;
  }

  [[nodiscard]] bool moves_at_random() const override { return true; }
  [[nodiscard]] bool resamples() const override { return true; }
  [[nodiscard]] Size size() const override { return Size::kFixed; }

  Region Draw(const Motion& motion, Random& random) const {
    const std::int64_t height = motion.height();
    const std::int64_t width = motion.width();
    const auto rows = static_cast<double>(height);
    const auto columns = static_cast<double>(width);
    for (int attempt = 0; attempt < 10; ++attempt) {
      const double area = rows * columns * scales.Draw(random);
      const double ratio = std::exp(random.Uniform(std::log(ratios.low), std::log(ratios.high)));
      const std::int64_t h = RoundToEven(std::sqrt(area / ratio));
      const std::int64_t w = RoundToEven(std::sqrt(area * ratio));
      if (h > 0 && h <= height && w > 0 && w <= width) return motion.PlaceAtRandom(h, w, random);
    }
    const std::int64_t h = std::clamp<std::int64_t>(RoundToEven(columns / ratios.low), 1, height);
    const std::int64_t w = std::clamp<std::int64_t>(RoundToEven(rows * ratios.high), 1, width);
    return {(height - h) / 2, (width - w) / 2, h, w};
  }

  ImageSize box;
  Interval scales{0.08, 1};
  Interval ratios{3.0 / 4, 4.0 / 3};
};

StepPointer ReadRandomResizedCropStep(const Node& value) {
  auto step = std::make_shared<RandomResizedCropStep>();
  InterpolationKey interpolation;
  ReadShortOrLong(value,
                  {{"size", [&](const Node& n) { step->box = ReadImageSize(n); }},
                   {"scale", [&](const Node& n) { step->scales = ReadEnds(n); }},
                   {"ratio", [&](const Node& n) { step->ratios = ReadEnds(n); }},
                   interpolation.handler()},
                  true);
  return interpolation.Apply(step);
}

}  // namespace

constexpr StepType kRandomResizedCropStep = {
    .name = "random_resized_crop",
    .schema = R"({"description": "A side, or [height, width].", "anyOf": [{"$ref":
        "#/$defs/sides"}, {"description": "With its ranges.", "type": "object",
        "additionalProperties": false, "properties": {"size": {"$ref": "#/$defs/sides"}, "scale":
        {"type": "array", "items": {"type": "number"}, "minItems": 2, "maxItems": 2}, "ratio":
        {"type": "array", "items": {"type": "number"}, "minItems": 2, "maxItems": 2},
        "interpolation": {"$ref": "#/$defs/interpolation"}}}]})",
    .read = ReadRandomResizedCropStep,
};

}  // namespace sureload
