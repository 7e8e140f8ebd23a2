#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "loader/transforms/image_size.h"
#include "loader/transforms/step_values.h"

namespace sureload {
namespace {

std::array<double, 2> ReadEnds(const Node& node) {
  const std::vector<double> ends = ReadNumbers(node);
  if (ends.size() != 2) node.Fail("expected [min, max]");
  return {ends[0], ends[1]};
}

class RandomResizedCropStep : public StepWith<GeometricStep, transform::RandomResizedCrop> {
 public:
  using StepWith::StepWith;

  [[nodiscard]] SpecJson Describe() const override {
    const auto& [height, width, scale, ratio] = parameters();
    return {{"size", {height, width}}, {"scale", scale}, {"ratio", ratio}};
  }

  [[nodiscard]] std::string FindMistake() const override {
    const auto& [height, width, scale, ratio] = parameters();
    const auto ordered = [](const std::array<double, 2>& ends) {
      return ends[0] > 0 && ends[0] <= ends[1] && ends[1] < 1e6;
    };
    if (std::string mistake = FindSizeMistake(height, width); !mistake.empty()) return mistake;
    return ordered(scale) && ordered(ratio) ? "" : "scale and ratio must be [min, max], above 0";
  }

  std::optional<Fault> AddTo(Motion& motion, Random& random) const override {
    motion.Cut(Draw(motion, random));
    motion.Resize(parameters().height, parameters().width);
    return std::nullopt;
  }

  [[nodiscard]] bool moves_at_random() const override { return true; }
  [[nodiscard]] bool resamples() const override { return true; }
  [[nodiscard]] Size size() const override { return Size::kFixed; }

 private:
  Region Draw(const Motion& motion, Random& random) const {
    const transform::RandomResizedCrop& step = parameters();
    const std::int64_t height = motion.height();
    const std::int64_t width = motion.width();
    const auto rows = static_cast<double>(height);
    const auto columns = static_cast<double>(width);
    for (int attempt = 0; attempt < 10; ++attempt) {
      const double area = rows * columns * random.Uniform(step.scale[0], step.scale[1]);
      const double ratio =
          std::exp(random.Uniform(std::log(step.ratio[0]), std::log(step.ratio[1])));
      const std::int64_t h = RoundToEven(std::sqrt(area / ratio));
      const std::int64_t w = RoundToEven(std::sqrt(area * ratio));
      if (h > 0 && h <= height && w > 0 && w <= width) return motion.PlaceAtRandom(h, w, random);
    }
    const std::int64_t h =
        std::clamp<std::int64_t>(RoundToEven(columns / step.ratio[0]), 1, height);
    const std::int64_t w = std::clamp<std::int64_t>(RoundToEven(rows * step.ratio[1]), 1, width);
    return {(height - h) / 2, (width - w) / 2, h, w};
  }
};

StepPointer ReadRandomResizedCropStep(const Node& value) {
  transform::RandomResizedCrop crop;
  ImageSize size;
  InterpolationKey interpolation;
  ReadShortOrLong(value,
                  {{"size", [&](const Node& n) { size = ReadImageSize(n); }},
                   {"scale", [&](const Node& n) { crop.scale = ReadEnds(n); }},
                   {"ratio", [&](const Node& n) { crop.ratio = ReadEnds(n); }},
                   interpolation.handler()},
                  true);
  return interpolation.Apply(
      MakeStep<RandomResizedCropStep>({size.height, size.width, crop.scale, crop.ratio}));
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
    .adopt = Adopt<RandomResizedCropStep>,
    .released_draw_key = 4,
};

}  // namespace sureload
