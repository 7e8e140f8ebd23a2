#include <array>
#include <cmath>

#include "loader/transforms/step_values.h"

namespace sureload {
namespace {

struct AffineStep : GeometricStep {
  std::optional<Fault> AddTo(Motion& motion, Random& random) const override {
    const auto shift = [&](double share, std::int64_t side) {
      return std::nearbyint(random.Uniform(-share, share) * static_cast<double>(side));
    };
    motion.Turn({degrees.Draw(random),
                 {shift(translate.x, motion.width()), shift(translate.y, motion.height())},
                 scale.Draw(random),
                 {shear[0].Draw(random), shear[1].Draw(random)}});
    return std::nullopt;
  }

  [[nodiscard]] bool moves_at_random() const override { return true; }
  [[nodiscard]] bool resamples() const override { return true; }
  [[nodiscard]] bool may_pad() const override { return true; }

  void ReadTranslate(const Node& node) {
    const std::vector<Node> shares = node.Items();
    if (shares.empty() || shares.size() > 2) node.Fail("expected [x, y], as shares of the sides");
    translate = {ReadWithin(shares.front(), 0, 1), ReadWithin(shares.back(), 0, 1)};
  }

  void ReadShear(const Node& node) {
    constexpr double kSteepest = 89;
    const std::vector<Node> ends = node.Items();
    if (ends.size() != 4) {
      shear[0] = ReadSpread(node, 0, -kSteepest, kSteepest);
      return;
    }
    for (std::size_t axis = 0; axis < 2; ++axis) {
      const double low = ReadWithin(ends[2 * axis], -kSteepest, kSteepest);
      shear.at(axis) = {low, ReadWithin(ends[2 * axis + 1], low, kSteepest)};
    }
  }

  Interval degrees;
  Point translate;
  Interval scale{1, 1};
  std::array<Interval, 2> shear;
};

StepPointer ReadAffineStep(const Node& value) {
  auto step = std::make_shared<AffineStep>();
  InterpolationKey interpolation;
  ReadShortOrLong(value,
                  {{"degrees", [&](const Node& n) { step->degrees = ReadDegrees(n); }},
                   {"translate", [&](const Node& n) { step->ReadTranslate(n); }},
                   {"scale", [&](const Node& n) { step->scale = ReadInterval(n, 0.001, 100); }},
                   {"shear", [&](const Node& n) { step->ReadShear(n); }},
                   interpolation.handler()},
                  false);
  return interpolation.Apply(step);
}

}  // namespace

constexpr StepType kAffineStep = {
    .name = "affine",
    .schema = R"({"description": "As torchvision's RandomAffine.", "anyOf": [{"$ref":
        "#/$defs/interval"}, {"description": "By name.", "type": "object",
        "additionalProperties": false, "properties": {"degrees": {"$ref": "#/$defs/interval"},
        "translate": {"$ref": "#/$defs/interval"}, "scale": {"$ref": "#/$defs/interval"},
        "shear": {"$ref": "#/$defs/numbers"}, "interpolation": {"$ref":
        "#/$defs/interpolation"}}}]})",
    .read = ReadAffineStep,
};

}  // namespace sureload
