#include "loader/transforms/auto_augment.h"

#include <cmath>
#include <numbers>

#include "loader/transforms/colors.h"
#include "loader/transforms/convolve.h"
#include "loader/transforms/step_values.h"

namespace sureload {

void AutoAugment::Read(const Node& value, std::vector<Node::Handler> own) {
  own.emplace_back("num_magnitude_bins", [&](const Node& n) { bins = ReadCount(n, 2, 1000); });
  own.emplace_back("interpolation",
                   [&](const Node& n) { interpolation = n.Choice<Interpolation>(); });
  own.emplace_back("fill", [&](const Node& n) {
    fill.clear();
    for (const Node& level : n.Items()) fill.push_back(ReadWithin(level, 0, 255));
    if (fill.size() != 1 && fill.size() != 3) n.Fail("expected a level, or one for each channel");
  });
  value.Read(own);
}

Array AutoAugment::ApplyOne(const Array& image, const Extremes& extremes, std::int64_t magnitude,
                            Random& random) const {
  const std::int64_t operation = random.Below(14);
  const double strength = static_cast<double>(magnitude) / static_cast<double>(bins - 1);
  const double either_way = random.Uniform() < 0.5 ? -strength : strength;
  const auto factor = static_cast<float>(1 + either_way * extremes.factor);
  const double shear = std::atan(either_way * extremes.shear) * 180 / std::numbers::pi;
  const auto turn = [&](const Pose& pose) {
    Motion motion(image.shape()[0], image.shape()[1]);
    motion.Turn(pose);
    return ResampleTurned(image, motion, interpolation, fill);
  };
  switch (operation) {
    case 0: return turn({.shear = {shear, 0}, .center = Point()});
    case 1: return turn({.shear = {0, shear}, .center = Point()});
    case 2: return turn({.shift = {std::trunc(either_way * extremes.shift.x), 0}});
    case 3: return turn({.shift = {0, std::trunc(either_way * extremes.shift.y)}});
    case 4: return turn({.angle = either_way * extremes.degrees});
    case 5: return AdjustSharpness(image, factor);
    case 6: AdjustBrightness(image, factor); break;
    case 7: AdjustSaturation(image, factor); break;
    case 8: AdjustContrast(image, factor); break;
    case 9: Posterize(image, RoundToEven(8 - strength * extremes.bits)); break;
    case 10: Solarize(image, 255 * (1 - strength)); break;
    case 11: AutoContrast(image); break;
    case 12: Equalize(image); break;
    default: break;
  }
  return image;
}

}  // namespace sureload
