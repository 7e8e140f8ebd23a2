#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "loader/transforms/colors.h"
#include "loader/transforms/step.h"

namespace sureload {
namespace {

using LevelCounts = std::array<std::int64_t, 256>;

// `level_for(channel, level)` gives the new level.
template <typename Function>
void MapLevels(const Array& photo, Function level_for) {
  std::array<std::array<std::uint8_t, 256>, 3> tables{};
  for (std::int64_t c = 0; c < ChannelsOf(photo); ++c) {
    for (int level = 0; level < 256; ++level) tables[c][level] = level_for(c, level);
  }
  const auto levels = photo.values<std::uint8_t>();
  if (ChannelsOf(photo) == 1) {
    for (std::uint8_t& level : levels) level = tables[0][level];
    return;
  }
  for (std::size_t i = 0; i < levels.size(); i += 3) {
    levels[i] = tables[0][levels[i]];
    levels[i + 1] = tables[1][levels[i + 1]];
    levels[i + 2] = tables[2][levels[i + 2]];
  }
}

struct Histogram {
  LevelCounts counts{};
  int darkest = 0;
  int brightest = 255;
};

std::array<Histogram, 3> CountLevels(const Array& photo) {
  std::array<Histogram, 3> histograms;
  const auto levels = photo.values<const std::uint8_t>();
  if (ChannelsOf(photo) == 1) {
    for (const std::uint8_t level : levels) ++histograms[0].counts[level];
  } else {
    for (std::size_t i = 0; i < levels.size(); i += 3) {
      ++histograms[0].counts[levels[i]];
      ++histograms[1].counts[levels[i + 1]];
      ++histograms[2].counts[levels[i + 2]];
    }
  }
  for (auto& [counts, darkest, brightest] : histograms) {
    while (darkest < 255 && counts[darkest] == 0) ++darkest;
    while (brightest > darkest && counts[brightest] == 0) --brightest;
  }
  return histograms;
}

}  // namespace

std::optional<Fault> FindNoPhoto(const Array& array) {
  if (array.dtype() != DType::kUint8) {
    return Fault{Reason::kDtype,
                 fmt::format("is {}, but steps on colours need uint8", Name(array.dtype()))};
  }
  const std::size_t rank = array.shape().size();
  if ((rank == 2 || rank == 3) && array.size() > 0 &&
      (ChannelsOf(array) == 1 || ChannelsOf(array) == 3))
    return std::nullopt;
  return WrongShape(array, "steps on colours need [H, W] or [H, W, 3]");
}

void AutoContrast(const Array& photo) {
  const auto histograms = CountLevels(photo);
  MapLevels(photo, [&](std::int64_t channel, int level) {
    const int darkest = histograms[channel].darkest;
    const int range = histograms[channel].brightest - darkest;
    return range == 0 ? level : std::clamp((level - darkest) * 255 / range, 0, 255);
  });
}

void Equalize(const Array& photo) {
  const auto histograms = CountLevels(photo);
  const std::int64_t pixels = photo.shape()[0] * photo.shape()[1];
  std::array<std::int64_t, 3> darker{};
  MapLevels(photo, [&](std::int64_t channel, int level) {
    const Histogram& histogram = histograms[channel];
    const std::int64_t step = (pixels - histogram.counts[histogram.brightest]) / 255;
    const std::int64_t below = darker[channel];
    darker[channel] += histogram.counts[level];
    return step == 0 ? level : std::min<std::int64_t>((below + step / 2) / step, 255);
  });
}

}  // namespace sureload
