#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "loader/transforms/image_size.h"
#include "loader/transforms/step_values.h"
#include "values/elements.h"

namespace sureload {
namespace {

class RandomCropStep : public StepWith<GeometricStep, transform::RandomCrop> {
 public:
  using StepWith::StepWith;

  [[nodiscard]] SpecJson Describe() const override {
    return {parameters().height, parameters().width};
  }

  [[nodiscard]] std::string FindMistake() const override {
    return FindSizeMistake(parameters().height, parameters().width);
  }

  std::optional<Fault> AddTo(Motion& motion, Random& random) const override {
    const auto [height, width] = parameters();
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
  [[nodiscard]] bool needs_room() const override { return true; }
};

// A side that is too short lands anywhere in the crop, as with torchvision's pad_if_needed.
class PaddedCropStep : public GeometricStep {
 public:
  explicit PaddedCropStep(ImageSize size) : crop_({size.height, size.width}), size_(size) {}

  [[nodiscard]] std::string FindMistake() const override { return crop_.FindMistake(); }

  std::optional<Fault> AddTo(Motion& motion, Random& random) const override {
    const std::int64_t rows = std::max<std::int64_t>(size_.height - motion.height(), 0);
    const std::int64_t columns = std::max<std::int64_t>(size_.width - motion.width(), 0);
    motion.Pad(columns, rows, columns, rows);
    return crop_.AddTo(motion, random);
  }

  [[nodiscard]] bool moves_at_random() const override { return true; }
  [[nodiscard]] Size size() const override { return Size::kFixed; }
  [[nodiscard]] bool may_pad() const override { return true; }

 private:
  RandomCropStep crop_;
  ImageSize size_;
};

StepPointer ReadRandomCropStep(const Node& value) {
  ImageSize size;
  bool pad = false;
  ReadShortOrLong(value,
                  {{"size", [&](const Node& n) { size = ReadImageSize(n); }},
                   {"pad", [&](const Node& n) { pad = n.Bool(); }}},
                  true);
  if (pad) return std::make_shared<PaddedCropStep>(size);
  return MakeStep<RandomCropStep>({size.height, size.width});
}

}  // namespace

constexpr StepType kRandomCropStep = {
    .name = "random_crop",
    .schema = R"({"description": "A side, or [height, width].", "anyOf": [{"$ref":
        "#/$defs/sides"}, {"description": "With padding.", "type": "object",
        "additionalProperties": false, "properties": {"size": {"$ref": "#/$defs/sides"}, "pad":
        {"description": "Pads an image that is too small.", "type": "boolean"}}}]})",
    .read = ReadRandomCropStep,
    .adopt = Adopt<RandomCropStep>,
    .released_draw_key = 3,
};

}  // namespace sureload
