#include "loader/transforms/warp.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "loader/spec/transform_syntax.h"
#include "loader/values/elements.h"
#include "loader/values/overloaded.h"
#include "loader/values/random.h"

namespace sureload {
namespace {

using namespace transform;

// Halves go to the even side, as in Python.
std::int64_t Round(double value) { return static_cast<std::int64_t>(std::nearbyint(value)); }

// A share of the room, and not a remainder, so that fields of different sizes stay aligned.
std::int64_t Offset(Random& random, std::int64_t room) {
  return static_cast<std::int64_t>(random.Uniform(0, static_cast<double>(room + 1)));
}

Region DrawCrop(const RandomResizedCrop& step, std::int64_t height, std::int64_t width,
                Random& random) {
  const auto rows = static_cast<double>(height);
  const auto columns = static_cast<double>(width);
  for (int attempt = 0; attempt < 10; ++attempt) {
    const double area = rows * columns * random.Uniform(step.scale[0], step.scale[1]);
    const double ratio = std::exp(random.Uniform(std::log(step.ratio[0]), std::log(step.ratio[1])));
    const std::int64_t h = Round(std::sqrt(area / ratio));
    const std::int64_t w = Round(std::sqrt(area * ratio));
    if (h > 0 && h <= height && w > 0 && w <= width)
      return {Offset(random, height - h), Offset(random, width - w), h, w};
  }
  const std::int64_t h = std::clamp<std::int64_t>(Round(columns / step.ratio[0]), 1, height);
  const std::int64_t w = std::clamp<std::int64_t>(Round(rows * step.ratio[1]), 1, width);
  return {(height - h) / 2, (width - w) / 2, h, w};
}

class Folder {
 public:
  Folder(std::int64_t height, std::int64_t width)
      : warp_{{0, 0, height, width}, height, width, {0, 0, height, width}} {}

  // Returns false if the step needs a warp of its own.
  Result<bool> Add(const Transform& step, Random random) {
    const std::int64_t height = warp_.window.height;
    const std::int64_t width = warp_.window.width;
    const Result<bool> added = std::visit(
        Overloaded{
            [&](const Resize& s) -> Result<bool> {
              if (s.width > 0) return Rescale(warp_.window, s.height, s.width);
              return height <= width ? Rescale(warp_.window, s.height, s.height * width / height)
                                     : Rescale(warp_.window, s.height * height / width, s.height);
            },
            [&](const Crop& s) -> Result<bool> { return Cut({s.top, s.left, s.height, s.width}); },
            [&](const CenterCrop& s) -> Result<bool> {
              const auto margin = [](std::int64_t spare) {
                return spare < 0 ? spare / 2 : Round(static_cast<double>(spare) / 2);
              };
              return Cut({margin(height - s.height), margin(width - s.width), s.height, s.width});
            },
            [&](const RandomCrop& s) -> Result<bool> {
              if (s.height <= height && s.width <= width)
                return Cut({Offset(random, height - s.height), Offset(random, width - s.width),
                            s.height, s.width});
              return Fault{Reason::kShape,
                           fmt::format("is {} x {}, too small for a random_crop of {} x {}", height,
                                       width, s.height, s.width),
                           fmt::format("at least {}", ToString({s.height, s.width})),
                           ToString({height, width})};
            },
            [&](const RandomResizedCrop& s) -> Result<bool> {
              Region region = DrawCrop(s, height, width, random);
              region.top += warp_.window.top;
              region.left += warp_.window.left;
              return Rescale(region, s.height, s.width);
            },
            [&](const Hflip& s) -> Result<bool> {
              warp_.flip ^= random.Uniform() < s.probability;
              return true;
            },
            [](const auto&) -> Result<bool> { return false; }},
        step);
    fresh_ = false;
    return added;
  }

  [[nodiscard]] const Warp& warp() const { return warp_; }

 private:
  // `region` is in the coordinates of the window's parent.
  bool Rescale(Region region, std::int64_t height, std::int64_t width) {
    if (warp_.resizes() || warp_.flip) return false;
    warp_ = {
        {warp_.crop.top + region.top, warp_.crop.left + region.left, region.height, region.width},
        height,
        width,
        {0, 0, height, width}};
    return true;
  }

  bool Cut(const Region& region) {
    Region& window = warp_.window;
    if (std::min(region.top, region.left) < 0 || region.top + region.height > window.height ||
        region.left + region.width > window.width) {
      if (fresh_)
        warp_ = {region, region.height, region.width, {0, 0, region.height, region.width},
                 false,  true};
      return fresh_;
    }
    const std::int64_t left = warp_.flip ? window.width - region.left - region.width : region.left;
    window = {window.top + region.top, window.left + left, region.height, region.width};
    return true;
  }

  Warp warp_;
  bool fresh_ = true;
};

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

Result<Warp> PlanWarp(std::span<const Transform> steps, std::size_t& next, std::int64_t height,
                      std::int64_t width, std::uint64_t key) {
  Folder folder(height, width);
  for (; next < steps.size() && IsGeometric(steps[next]) && !folder.warp().pads; ++next) {
    const auto kind = static_cast<std::int64_t>(steps[next].index());
    const auto earlier =
        std::ranges::count(steps.first(next), steps[next].index(), &Transform::index);
    const Result<bool> added =
        folder.Add(steps[next], Random(RandomKey(Stream::kTransform, key, {kind, earlier})));
    if (!added.ok()) return added.fault();
    if (!added.value()) break;
  }
  return folder.warp();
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
