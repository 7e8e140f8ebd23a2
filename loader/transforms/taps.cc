#include "loader/transforms/taps.h"

#include <span>

namespace sureload {
namespace {

// Takes the place p along one axis to origin + step * p.
struct Line {
  double origin = 0;
  double step = 1;

  double operator()(double place) const { return origin + step * place; }
  [[nodiscard]] bool moves_whole_pixels() const {
    return std::fabs(std::fabs(step) - 1) < 1e-12 &&
           std::fabs(origin - std::round(origin)) < kNudge;
  }
};

// Output place p shows input place second(first(p)), and may read [start, start + length).
struct AxisMap {
  Line first;
  Line second;
  double shrink;
  std::int64_t start;
  std::int64_t length;
};

// Crops and flips after a resizing are kept apart from it, and exact. So a pixel gets the same
// weights to the last bit whether they follow in this pass or in another.
AxisMap MapAxis(Line whole, Line to_resized, Line from_resized, double shrink, std::int64_t start,
                std::int64_t length) {
  if (!to_resized.moves_whole_pixels()) return {{}, whole, shrink, start, length};
  const Line exact{std::round(to_resized.origin), std::round(to_resized.step)};
  return {exact, from_resized, shrink, start, length};
}

Taps AxisTaps(const AxisMap& axis, std::int64_t from, std::int64_t size,
              Interpolation interpolation, int reduction) {
  const std::int64_t low = axis.start / reduction;
  const std::int64_t high = (axis.start + axis.length + reduction - 1) / reduction;
  const auto center = [&](std::int64_t i) {
    return axis.second(axis.first(static_cast<double>(from + i) + 0.5)) / reduction;
  };
  // What is below zero is clamped anyway.
  const auto below = [](double place) { return static_cast<std::int64_t>(place); };
  const bool copies = reduction == 1 && axis.second.moves_whole_pixels();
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
  const Matrix near = back.Then(motion.resized());
  const Matrix far = motion.resized().Inverse();
  const Region source = motion.readable();
  const AxisMap rows = MapAxis({back.dy, back.yy}, {near.dy, near.yy}, {far.dy, far.yy},
                               motion.shrink().y, source.top, source.height);
  const AxisMap columns = MapAxis({back.dx, back.xx}, {near.dx, near.xx}, {far.dx, far.xx},
                                  motion.shrink().x, source.left, source.width);
  return {shown, AxisTaps(rows, shown.top, shown.height, interpolation, reduction),
          AxisTaps(columns, shown.left, shown.width, interpolation, reduction)};
}

}  // namespace sureload
