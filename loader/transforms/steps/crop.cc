#include <algorithm>
#include <nlohmann/json.hpp>

#include "loader/transforms/image_size.h"
#include "loader/transforms/step.h"

namespace sureload {
namespace {

class CropStep : public StepWith<GeometricStep, transform::Crop> {
 public:
  using StepWith::StepWith;

  [[nodiscard]] SpecJson Describe() const override {
    const auto [top, left, height, width] = parameters();
    return {top, left, height, width};
  }

  [[nodiscard]] std::string FindMistake() const override {
    const auto [top, left, height, width] = parameters();
    const bool near = std::min(top, left) >= -kLongestSide && std::max(top, left) <= (1 << 30);
    return FindSizeMistake(near ? height : 0, width);
  }

  std::optional<Fault> AddTo(Motion& motion, Random& /*random*/) const override {
    const auto [top, left, height, width] = parameters();
    motion.Cut({top, left, height, width});
    return std::nullopt;
  }

  [[nodiscard]] Size size() const override { return Size::kFixed; }
  [[nodiscard]] bool may_pad() const override { return true; }
};

StepPointer ReadCropStep(const Node& value) {
  if (!value.is_map()) {
    const std::vector<Node> items = value.Items();
    if (items.size() != 4) value.Fail("expected [top, left, height, width]");
    return MakeStep<CropStep>(
        {items[0].Integer(), items[1].Integer(), items[2].Integer(), items[3].Integer()});
  }
  transform::Crop crop;
  value.Read({{"top", [&](const Node& n) { crop.top = n.Integer(); }},
              {"left", [&](const Node& n) { crop.left = n.Integer(); }},
              {"height", [&](const Node& n) { crop.height = n.Integer(); }},
              {"width", [&](const Node& n) { crop.width = n.Integer(); }}});
  return MakeStep<CropStep>(crop);
}

}  // namespace

constexpr StepType kCropStep = {
    .name = "crop",
    .schema = R"({"description": "[top, left, height, width].", "anyOf": [{"type": "array",
        "items": {"type": "integer"}, "minItems": 4, "maxItems": 4}, {"description":
        "The same, by name.", "type": "object", "additionalProperties": false, "properties":
        {"top": {"type": "integer"}, "left": {"type": "integer"}, "height": {"type": "integer"},
        "width": {"type": "integer"}}}]})",
    .read = ReadCropStep,
    .adopt = Adopt<CropStep>,
};

}  // namespace sureload
