#include <array>

#include "loader/transforms/image_size.h"
#include "loader/transforms/step_values.h"

namespace sureload {
namespace {

struct PadStep : GeometricStep {
  std::optional<Fault> AddTo(Motion& motion, Random& /*random*/) const override {
    motion.Pad(sides[0], sides[1], sides[2], sides[3]);
    return std::nullopt;
  }

  [[nodiscard]] Size size() const override { return Size::kFollows; }
  [[nodiscard]] bool may_pad() const override { return true; }

  std::array<std::int64_t, 4> sides{};
};

StepPointer ReadPadStep(const Node& value) {
  const std::vector<Node> items = value.Items();
  if (items.empty() || 4 % items.size() != 0)
    value.Fail(
        "expected a number, [left and right, top and bottom], or [left, top, right, bottom]");
  auto step = std::make_shared<PadStep>();
  for (std::size_t i = 0; i < 4; ++i)
    step->sides.at(i) = ReadCount(items[i % items.size()], 0, kLongestSide);
  return step;
}

}  // namespace

constexpr StepType kPadStep = {
    .name = "pad",
    .schema = R"({"description": "All sides, [x, y], or [left, top, right, bottom].", "type":
        ["integer", "array"], "minimum": 0, "items": {"type": "integer", "minimum": 0}})",
    .read = ReadPadStep,
};

}  // namespace sureload
