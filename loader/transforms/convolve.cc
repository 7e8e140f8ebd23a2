#include "loader/transforms/convolve.h"

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "loader/transforms/colors.h"
#include "values/elements.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "loader/transforms/convolve.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sureload::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

std::int64_t Reflect(std::int64_t index, std::int64_t size) {
  if (size == 1) return 0;
  const std::int64_t within = std::abs(index) % (2 * size - 2);
  return within < size ? within : 2 * size - 2 - within;
}

// Each out[i] is the weighted sum of rows[k][i]. It reads and writes up to four vectors too far.
void SumRows(std::span<const float* const> rows, std::span<const float> weights, std::int64_t size,
             float* HWY_RESTRICT out) {
  const hn::ScalableTag<float> d;
  const auto lanes = static_cast<std::int64_t>(hn::Lanes(d));
  for (std::int64_t i = 0; i < size; i += 4 * lanes) {
    auto first = hn::Zero(d);
    auto second = first;
    auto third = first;
    auto fourth = first;
    for (std::size_t k = 0; k < rows.size(); ++k) {
      const auto weight = hn::Set(d, weights[k]);
      first = hn::MulAdd(hn::LoadU(d, rows[k] + i), weight, first);
      second = hn::MulAdd(hn::LoadU(d, rows[k] + i + lanes), weight, second);
      third = hn::MulAdd(hn::LoadU(d, rows[k] + i + 2 * lanes), weight, third);
      fourth = hn::MulAdd(hn::LoadU(d, rows[k] + i + 3 * lanes), weight, fourth);
    }
    hn::StoreU(first, d, out + i);
    hn::StoreU(second, d, out + i + lanes);
    hn::StoreU(third, d, out + i + 2 * lanes);
    hn::StoreU(fourth, d, out + i + 3 * lanes);
  }
}

void ConvolveKernel(const Array& photo, std::span<const float> across, std::span<const float> down,
                    const Array& out) {
  const std::int64_t height = photo.shape()[0];
  const std::int64_t width = photo.shape()[1];
  const std::int64_t channels = ChannelsOf(photo);
  const std::int64_t size = width * channels;
  const std::int64_t margin = std::ssize(across) / 2;
  const std::int64_t stride = size + HWY_MAX_BYTES;
  // The last rows that were blurred across, in a ring; the result's row; and the one being read.
  std::vector<float> room((down.size() + 2) * stride + 2 * margin * channels);
  float* const sum = &room[down.size() * stride];
  float* const row = sum + stride + margin * channels;
  std::vector<const float*> shifted;
  for (std::int64_t k = -margin; k <= margin; ++k) shifted.push_back(row + k * channels);
  std::vector<const float*> ring(down.size());
  const std::int64_t reach = std::ssize(down) / 2;
  for (std::int64_t y = -reach; y < height + reach; ++y) {
    const std::uint8_t* HWY_RESTRICT from =
        &photo.values<std::uint8_t>()[Reflect(y, height) * size];
    std::copy_n(from, size, row);
    for (std::int64_t k = 1; k <= margin; ++k) {
      for (const std::int64_t x : {-k, width - 1 + k})
        std::copy_n(from + Reflect(x, width) * channels, channels, row + x * channels);
    }
    float* const newest = &room[(y + reach) % down.size() * stride];
    SumRows(shifted, across, size, newest);
    std::shift_left(ring.begin(), ring.end(), 1);
    ring.back() = newest;
    if (y < reach) continue;
    SumRows(ring, down, size, sum);
    std::uint8_t* HWY_RESTRICT to = &out.values<std::uint8_t>()[(y - reach) * size];
    for (std::int64_t i = 0; i < size; ++i)
      to[i] = static_cast<std::uint8_t>(
          sum[i] + 0.5F);  // NOLINT(bugprone-incorrect-roundings): never negative.
  }
}

void SharpnessKernel(const Array& photo, float factor, const Array& out) {
  const std::int64_t step = ChannelsOf(photo);
  const std::int64_t size = photo.shape()[1] * step;
  for (std::int64_t y = 1; y + 1 < photo.shape()[0]; ++y) {
    const std::uint8_t* HWY_RESTRICT row = &photo.values<std::uint8_t>()[y * size];
    std::uint8_t* HWY_RESTRICT to = &out.values<std::uint8_t>()[y * size];
    const auto column = [&](std::int64_t i)
                            HWY_ATTR { return row[i - size] + row[i] + row[i + size]; };
    for (std::int64_t i = step; i < size - step; ++i) {
      const auto sum = static_cast<std::uint16_t>(column(i - step) + column(i) + column(i + step) +
                                                  4 * row[i] + 6);
      const int smooth = sum / 13;
      const auto level = static_cast<int>(static_cast<float>(row[i]) +
                                          static_cast<float>(smooth - row[i]) * (1 - factor));
      to[i] = static_cast<std::uint8_t>(std::min(std::max(level, 0), 255));
    }
  }
}

}  // namespace
}  // namespace sureload::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sureload {

HWY_EXPORT(ConvolveKernel);
HWY_EXPORT(SharpnessKernel);

Array Convolve(const Array& photo, std::span<const float> across, std::span<const float> down) {
  if (across.size() == 1 && down.size() == 1) return photo;
  Array out(photo.dtype(), photo.shape());
  HWY_DYNAMIC_DISPATCH(ConvolveKernel)(photo, across, down, out);
  return out;
}

Array AdjustSharpness(const Array& photo, float factor) {
  Array out = CopyOf(photo);
  HWY_DYNAMIC_DISPATCH(SharpnessKernel)(photo, factor, out);
  return out;
}

}  // namespace sureload
#endif
