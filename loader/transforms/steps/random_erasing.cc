#include <fmt/core.h>
#include <algorithm>
#include <cmath>
#include <numbers>

#include "loader/transforms/step_values.h"

namespace sureload {
namespace {

class NormalDraws {
 public:
  explicit NormalDraws(Random& random) : random_(random) {}

  float Next() {
    has_spare_ = !has_spare_;
    if (!has_spare_) return spare_;
    const float radius = std::sqrt(-2 * std::log(static_cast<float>(1 - random_.Uniform())));
    const auto angle = static_cast<float>(random_.Uniform(0, 2 * std::numbers::pi));
    spare_ = radius * std::sin(angle);
    return radius * std::cos(angle);
  }

 private:
  Random& random_;
  float spare_ = 0;
  bool has_spare_ = false;
};

struct RandomErasingStep : PixelStep {
  Result<Array> Alter(const Array& image, bool chw, Random& random) const override {
    Shape shape = image.shape();
    if (shape.size() == 2) shape.push_back(1);
    if (shape.size() != 3) return WrongShape(image, "random_erasing needs an image");
    if (chw) std::ranges::rotate(shape, shape.begin() + 1);
    if (values.size() > 1 && std::ssize(values) != shape[2])
      return WrongShape(image, fmt::format("random_erasing has {} values", values.size()));
    const auto held = [&](double value) { return Holds(image.dtype(), value); };
    if (values.empty() ? !IsFloat(image.dtype()) : !std::ranges::all_of(values, held)) {
      return Fault{
          Reason::kDtype,
          fmt::format("is {}, which cannot hold random_erasing's value; put that after normalize",
                      Name(image.dtype()))};
    }
    if (random.Uniform() < probability)
      Erase(image, shape, chw, Draw(shape[0], shape[1], random), random);
    return image;
  }

  [[nodiscard]] bool takes_any_image() const override { return true; }

  Region Draw(std::int64_t height, std::int64_t width, Random& random) const {
    for (int attempt = 0; attempt < 10; ++attempt) {
      const double area = static_cast<double>(height * width) * scale.Draw(random);
      const double aspect = std::exp(random.Uniform(std::log(ratio.low), std::log(ratio.high)));
      const std::int64_t h = RoundToEven(std::sqrt(area * aspect));
      const std::int64_t w = RoundToEven(std::sqrt(area / aspect));
      if (h < height && w < width)
        return {random.Below(height - h + 1), random.Below(width - w + 1), h, w};
    }
    return {};
  }

  // `shape` is [H, W, C].
  void Erase(const Array& image, const Shape& shape, bool chw, const Region& region,
             Random& random) const {
    NormalDraws noise(random);
    const std::int64_t step = chw ? 1 : shape[2];
    VisitScalar(image.dtype(), [&]<typename T>(T) {
      for (std::int64_t c = 0; c < shape[2]; ++c) {
        T* plane = &Scalars<T>(image)[chw ? c * shape[0] * shape[1] : c];
        const double value = values.empty() ? 0 : values[c % values.size()];
        for (std::int64_t y = region.top; y < region.top + region.height; ++y) {
          for (std::int64_t x = region.left; x < region.left + region.width; ++x)
            plane[(y * shape[1] + x) * step] = Narrow<T>(values.empty() ? noise.Next() : value);
        }
      }
    });
  }

  void ReadValue(const Node& node) {
    values.clear();
    if (!node.is_list() && node.Text() == "random") return;
    for (const Node& item : node.Items()) values.push_back(ReadWithin(item, -1e30, 1e30));
    if (values.empty()) node.Fail("expected `random`, a number, or one for each channel");
  }

  double probability = 0.5;
  Interval scale{0.02, 0.33};
  Interval ratio{0.3, 3.3};
  // Empty for noise.
  std::vector<double> values = {0};
};

StepPointer ReadRandomErasingStep(const Node& value) {
  auto step = std::make_shared<RandomErasingStep>();
  ReadShortOrLong(value,
                  {{"p", [&](const Node& n) { step->probability = ReadProbability(n); }},
                   {"scale", [&](const Node& n) { step->scale = ReadInterval(n, 0, 1); }},
                   {"ratio", [&](const Node& n) { step->ratio = ReadInterval(n, 0.001, 1000); }},
                   {"value", [&](const Node& n) { step->ReadValue(n); }}},
                  false);
  return step;
}

}  // namespace

constexpr StepType kRandomErasingStep = {
    .name = "random_erasing",
    .schema = R"({"description": "The probability.", "anyOf": [{"$ref": "#/$defs/probability"},
        {"description": "By name.", "type": "object", "additionalProperties": false,
        "properties": {"p": {"$ref": "#/$defs/probability"}, "scale": {"$ref":
        "#/$defs/interval"}, "ratio": {"$ref": "#/$defs/interval"}, "value": {"anyOf":
        [{"const": "random"}, {"$ref": "#/$defs/numbers"}]}}}]})",
    .read = ReadRandomErasingStep,
    .bare = []() -> StepPointer { return std::make_shared<RandomErasingStep>(); },
};

}  // namespace sureload
