#include "loader/transforms/image_size.h"
#include "loader/transforms/step_values.h"

namespace sureload {
namespace {

class CropStep : public GeometricStep {
 public:
  explicit CropStep(Region region) : region_(region) {}

  std::optional<Fault> AddTo(Motion& motion, Random& /*random*/) const override {
    motion.Cut(region_);
    return std::nullopt;
  }

  [[nodiscard]] Size size() const override { return Size::kFixed; }
  [[nodiscard]] bool may_pad() const override { return true; }

 private:
  Region region_;
};

StepPointer ReadCropStep(const Node& value) {
  const auto corner = [](const Node& n) { return ReadCount(n, -kLongestSide, 1 << 30); };
  if (!value.is_map()) {
    const std::vector<Node> items = value.Items();
    if (items.size() != 4) value.Fail("expected [top, left, height, width]");
    return std::make_shared<CropStep>(
        Region{corner(items[0]), corner(items[1]), ReadSide(items[2]), ReadSide(items[3])});
  }
  Region region;
  value.Read({{"top", [&](const Node& n) { region.top = corner(n); }},
              {"left", [&](const Node& n) { region.left = corner(n); }},
              {"height", [&](const Node& n) { region.height = ReadSide(n); }},
              {"width", [&](const Node& n) { region.width = ReadSide(n); }}});
  if (region.height == 0 || region.width == 0) value.Fail("needs `height` and `width`");
  return std::make_shared<CropStep>(region);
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
};

}  // namespace sureload
