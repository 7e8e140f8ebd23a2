#include "loader/transforms/taps.h"

#include <span>

namespace sureload {
namespace {

// Output place p shows input place origin + step * p, and may read [start, start + length).
struct AxisMap {
  double origin;
  double step;
  double shrink;
  std::int64_t start;
  std::int64_t length;
};

Taps AxisTaps(const AxisMap& axis, std::int64_t from, std::int64_t size,
              Interpolation interpolation, int reduction) {
  const std::int64_t low = axis.start / reduction;
  const std::int64_t high = (axis.start + axis.length + reduction - 1) / reduction;
  const auto center = [&](std::int64_t i) {
    return (axis.origin + (static_cast<double>(from + i) + 0.5) * axis.step) / reduction;
  };
  // What is below zero is clamped anyway.
  const auto below = [](double place) { return static_cast<std::int64_t>(place); };
  const bool copies = reduction == 1 && std::fabs(std::fabs(axis.step) - 1) < 1e-12 &&
                      std::fabs(axis.origin - std::round(axis.origin)) < kNudge;
  Taps taps;
  taps.first.resize(size);
  if (interpolation == Interpolation::kNearest || copies) {
    for (std::int64_t i = 0; i < size; ++i)
      taps.first[i] = std::clamp(below(center(i) + kNudge), low, high - 1);
    taps.weights.assign(size, 1);
    return taps;
  }
  const Filter filter{interpolation == Interpolation::kBicubic,
                      std::max(axis.shrink / reduction, 1.0)};
  taps.count = std::min(static_cast<std::int64_t>(std::ceil(2 * filter.support())), high - low);
  taps.weights.resize(size * taps.count);
  for (std::int64_t i = 0; i < size; ++i) {
    const double middle = center(i);
    taps.first[i] = std::clamp(below(middle - filter.support() + 0.5), low, high - taps.count);
    const std::span<float> weights = std::span(taps.weights).subspan(i * taps.count, taps.count);
    float sum = 0;
    for (std::int64_t k = 0; k < taps.count; ++k) {
      sum += weights[k] =
          static_cast<float>(filter(static_cast<double>(taps.first[i] + k) + 0.5 - middle));
    }
    for (float& weight : weights) weight /= sum;
  }
  return taps;
}

}  // namespace

Region WarpTaps::Footprint() const {
  if (shown.height == 0) return {};
  const auto [top, bottom] = std::minmax(rows.first.front(), rows.first.back());
  const auto [left, right] = std::minmax(columns.first.front(), columns.first.back());
  return {top, left, bottom + rows.count - top, right + columns.count - left};
}

WarpTaps MakeTaps(const Motion& motion, Interpolation interpolation, int reduction) {
  const Region shown = motion.Shown();
  if (shown.height == 0) return {};
  const Matrix back = motion.map().Inverse();
  const Region source = motion.readable();
  return {shown,
          AxisTaps({back.dy, back.yy, motion.shrink().y, source.top, source.height}, shown.top,
                   shown.height, interpolation, reduction),
          AxisTaps({back.dx, back.xx, motion.shrink().x, source.left, source.width}, shown.left,
                   shown.width, interpolation, reduction)};
}

}  // namespace sureload
