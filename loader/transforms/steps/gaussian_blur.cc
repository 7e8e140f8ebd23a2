#include <algorithm>
#include <cmath>

#include "loader/transforms/convolve.h"
#include "loader/transforms/step_values.h"

namespace sureload {
namespace {

// The weights from one end to the other, without those too small to change a level.
std::vector<float> GaussianWeights(std::int64_t size, double sigma) {
  const std::int64_t radius = std::min<std::int64_t>(size / 2, std::llround(4 * sigma));
  std::vector<float> weights;
  float sum = 0;
  for (std::int64_t i = -radius; i <= radius; ++i)
    sum += weights.emplace_back(std::exp(-0.5 * static_cast<double>(i * i) / (sigma * sigma)));
  for (float& weight : weights) weight /= sum;
  return weights;
}

struct GaussianBlurStep : PixelStep {
  Result<Array> Alter(const Array& image, bool /*chw*/, Random& random) const override {
    const double drawn = sigma.Draw(random);
    return Convolve(image, GaussianWeights(across, drawn), GaussianWeights(down, drawn));
  }
  [[nodiscard]] bool fixed() const override { return sigma.low == sigma.high; }

  void ReadKernelSize(const Node& node) {
    const std::vector<Node> sides = node.Items();
    if (sides.empty() || sides.size() > 2) node.Fail("expected a size, or [width, height]");
    across = ReadCount(sides.front(), 1, 1001);
    down = ReadCount(sides.back(), 1, 1001);
    if (across % 2 == 0 || down % 2 == 0) node.Fail("a kernel's size must be odd");
  }

  std::int64_t across = 1;
  std::int64_t down = 1;
  Interval sigma{0.1, 2};
};

StepPointer ReadGaussianBlurStep(const Node& value) {
  auto step = std::make_shared<GaussianBlurStep>();
  ReadShortOrLong(value,
                  {{"kernel_size", [&](const Node& n) { step->ReadKernelSize(n); }},
                   {"sigma", [&](const Node& n) { step->sigma = ReadInterval(n, 1e-6, 1000); }}},
                  true);
  return step;
}

}  // namespace

constexpr StepType kGaussianBlurStep = {
    .name = "gaussian_blur",
    .schema = R"({"description": "The kernel's size.", "anyOf": [{"$ref": "#/$defs/sides"},
        {"description": "By name.", "type": "object", "additionalProperties": false,
        "properties": {"kernel_size": {"$ref": "#/$defs/sides"}, "sigma": {"$ref":
        "#/$defs/interval"}}}]})",
    .read = ReadGaussianBlurStep,
};

}  // namespace sureload
