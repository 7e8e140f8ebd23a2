#include <fmt/core.h>

#include <algorithm>

#include "loader/transforms/image_size.h"
#include "loader/transforms/step_values.h"
#include "values/elements.h"

namespace sureload {
namespace {

struct RandomCropStep : GeometricStep {
  std::optional<Fault> AddTo(Motion& motion, Random& random) const override {
    const auto [height, width] = box;
    if (pad) {
      // A side that is too short lands anywhere in the crop, as with torchvision's pad_if_needed.
      const std::int64_t rows = std::max<std::int64_t>(height - motion.height(), 0);
      const std::int64_t columns = std::max<std::int64_t>(width - motion.width(), 0);
      motion.Pad(columns, rows, columns, rows);
    }
    if (height <= motion.height() && width <= motion.width()) {
      motion.Cut(motion.PlaceAtRandom(height, width, random));
      return std::nullopt;
    }
    return Fault{
        Reason::kShape,
        fmt::format("is {} x {}, too small for a random_crop of {} x {}; `pad: true` would pad it",
                    motion.height(), motion.width(), height, width),
        fmt::format("at least {}", ToString(Shape{height, width})),
        ToString(Shape{motion.height(), motion.width()})};
  }

  [[nodiscard]] bool moves_at_random() const override { return true; }
  [[nodiscard]] Size size() const override { return Size::kFixed; }
  [[nodiscard]] bool needs_room() const override { return !pad; }
  [[nodiscard]] bool may_pad() const override { return pad; }

  ImageSize box;
  bool pad = false;
};

StepPointer ReadRandomCropStep(const Node& value) {
  auto step = std::make_shared<RandomCropStep>();
  ReadShortOrLong(value,
                  {{"size", [&](const Node& n) { step->box = ReadImageSize(n); }},
                   {"pad", [&](const Node& n) { step->pad = n.Bool(); }}},
                  true);
  return step;
}

}  // namespace

constexpr StepType kRandomCropStep = {
    .name = "random_crop",
    .schema = R"({"description": "A side, or [height, width].", "anyOf": [{"$ref":
        "#/$defs/sides"}, {"description": "With padding.", "type": "object",
        "additionalProperties": false, "properties": {"size": {"$ref": "#/$defs/sides"}, "pad":
        {"description": "Pads an image that is too small.", "type": "boolean"}}}]})",
    .read = ReadRandomCropStep,
};

}  // namespace sureload
