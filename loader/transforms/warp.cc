#include "loader/transforms/warp.h"

#include <algorithm>
#include <cmath>

namespace sureload {
namespace {

// Output pixels [from, from + size) of `length` input pixels from `start` on, resized to `resized`.
Taps AxisTaps(std::int64_t start, std::int64_t length, std::int64_t resized, std::int64_t from,
              std::int64_t size, bool nearest, int reduction) {
  Taps taps;
  taps.first.resize(size);
  if (nearest || (length == resized && reduction == 1)) {
    for (std::int64_t i = 0; i < size; ++i)
      taps.first[i] = (start + (2 * (from + i) + 1) * length / (2 * resized)) / reduction;
    taps.weights.assign(size, 1);
    return taps;
  }
  const std::int64_t low = start / reduction;
  const std::int64_t high = (start + length + reduction - 1) / reduction;
  const double scale = static_cast<double>(length) / reduction / static_cast<double>(resized);
  const double support = std::max(scale, 1.0);
  taps.count = std::min(static_cast<std::int64_t>(std::ceil(2 * support)), high - low);
  taps.weights.resize(size * taps.count);
  for (std::int64_t i = 0; i < size; ++i) {
    const double center =
        static_cast<double>(start) / reduction + (static_cast<double>(from + i) + 0.5) * scale;
    taps.first[i] = std::clamp(static_cast<std::int64_t>(std::floor(center - support + 0.5)), low,
                               high - taps.count);
    const std::span<float> weights = std::span(taps.weights).subspan(i * taps.count, taps.count);
    float sum = 0;
    for (std::int64_t k = 0; k < taps.count; ++k) {
      sum += weights[k] = static_cast<float>(std::max(
          0.0, support - std::fabs(static_cast<double>(taps.first[i] + k) + 0.5 - center)));
    }
    for (float& weight : weights) weight /= sum;
  }
  return taps;
}

}  // namespace

std::int64_t RoundToEven(double value) { return static_cast<std::int64_t>(std::nearbyint(value)); }

Region WarpBuilder::PlaceAtRandom(std::int64_t rows, std::int64_t columns, Random& random) const {
  // A share of the room, and not a remainder, so that fields of different sizes stay aligned.
  const auto offset = [&](std::int64_t room) {
    return static_cast<std::int64_t>(random.Uniform(0, static_cast<double>(room + 1)));
  };
  return {offset(height() - rows), offset(width() - columns), rows, columns};
}

bool WarpBuilder::Cut(const Region& region) {
  Region& window = warp_.window;
  if (std::min(region.top, region.left) < 0 || region.top + region.height > window.height ||
      region.left + region.width > window.width) {
    if (!fresh_) return false;
    warp_ = {region, region.height, region.width, {0, 0, region.height, region.width}, false, true};
  } else {
    const std::int64_t left = warp_.flip ? window.width - region.left - region.width : region.left;
    window = {window.top + region.top, window.left + left, region.height, region.width};
  }
  fresh_ = false;
  return true;
}

bool WarpBuilder::Rescale(const Region& region, std::int64_t rows, std::int64_t columns) {
  if (warp_.resizes() || warp_.flip) return false;
  const Region crop{warp_.crop.top + warp_.window.top + region.top,
                    warp_.crop.left + warp_.window.left + region.left, region.height, region.width};
  warp_ = {crop, rows, columns, {0, 0, rows, columns}};
  fresh_ = false;
  return true;
}

void WarpBuilder::FlipIf(bool flip) {
  warp_.flip ^= flip;
  fresh_ = false;
}

Region WarpTaps::Footprint() const {
  const auto [left, right] = std::minmax(columns.first.front(), columns.first.back());
  return {rows.first.front(), left, rows.first.back() + rows.count - rows.first.front(),
          right + columns.count - left};
}

WarpTaps MakeTaps(const Warp& warp, bool nearest, int reduction) {
  WarpTaps taps{AxisTaps(warp.crop.top, warp.crop.height, warp.height, warp.window.top,
                         warp.window.height, nearest, reduction),
                AxisTaps(warp.crop.left, warp.crop.width, warp.width, warp.window.left,
                         warp.window.width, nearest, reduction)};
  if (warp.flip) {
    Taps& columns = taps.columns;
    std::ranges::reverse(columns.first);
    std::ranges::reverse(columns.weights);
    for (auto pixel = columns.weights.begin(); pixel != columns.weights.end();
         pixel += columns.count)
      std::reverse(pixel, pixel + columns.count);
  }
  return taps;
}

}  // namespace sureload
