#include <algorithm>

#include "loader/transforms/colors.h"
#include "loader/transforms/step_values.h"

namespace sureload {
namespace {

struct GrayscaleStep : PixelStep {
  Result<Array> Alter(const Array& image, bool /*chw*/, Random& random) const override {
    if (random.Uniform() < probability) AdjustSaturation(image, 0);
    return image;
  }
  [[nodiscard]] bool fixed() const override { return probability == 1; }

  double probability = 1;
};

// With a number of channels, the shape may change.
struct GrayChannelsStep : ValueStep {
  [[nodiscard]] Result<Array> Apply(const Array& array) const override {
    if (auto fault = FindNoPhoto(array)) return *fault;
    const Array gray = CopyOf(array);
    AdjustSaturation(gray, 0);
    Array out(DType::kUint8, {array.shape()[0], array.shape()[1], channels});
    const std::int64_t step = ChannelsOf(gray);
    std::byte* to = out.bytes().data();
    for (std::size_t i = 0; i < gray.size(); i += step)
      to = std::fill_n(to, channels, gray.bytes()[i]);
    return out;
  }

  std::int64_t channels = 1;
};

StepPointer ReadGrayscaleStep(const Node& value) {
  auto step = std::make_shared<GrayscaleStep>();
  std::optional<std::int64_t> channels;
  ReadShortOrLong(value,
                  {{"p", [&](const Node& n) { step->probability = ReadProbability(n); }},
                   {"num_output_channels", [&](const Node& n) { channels = n.Integer(); }}},
                  false);
  if (!channels) return step;
  if ((channels != 1 && channels != 3) || step->probability < 1)
    value.Fail("num_output_channels must be 1 or 3, and does not go with `p`");
  auto always = std::make_shared<GrayChannelsStep>();
  always->channels = *channels;
  return always;
}

}  // namespace

constexpr StepType kGrayscaleStep = {
    .name = "grayscale",
    .schema = R"({"description": "The probability.", "anyOf": [{"$ref": "#/$defs/probability"},
        {"description": "By name.", "type": "object", "additionalProperties": false,
        "properties": {"p": {"$ref": "#/$defs/probability"}, "num_output_channels": {"type":
        "integer", "minimum": 1, "maximum": 3}}}]})",
    .read = ReadGrayscaleStep,
    .bare = []() -> StepPointer { return std::make_shared<GrayscaleStep>(); },
};

}  // namespace sureload
