#include <algorithm>
#include <vector>

#include "loader/transforms/resample.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "loader/transforms/resample_rgb.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sureload::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Room for a vector that starts at a row's last value.
constexpr std::size_t kSlack = 64;

// Blends the values from `start` on, as far as they fill vectors, and returns where it stopped.
// kCount is 0 for any.
template <std::int64_t kCount, typename Tag>
HWY_INLINE std::int64_t BlendVectors(Tag d, const std::uint8_t* top, std::int64_t stride,
                                     const float* HWY_RESTRICT weights, std::int64_t count,
                                     std::int64_t start, std::int64_t size,
                                     float* HWY_RESTRICT out) {
  const hn::Rebind<std::int32_t, Tag> integers;
  const hn::Rebind<std::uint8_t, Tag> bytes;
  const auto lanes = static_cast<std::int64_t>(hn::Lanes(d));
  for (; start + lanes <= size; start += lanes) {
    auto sum = hn::Zero(d);
#pragma GCC unroll 8
    for (std::int64_t k = 0; k < (kCount > 0 ? kCount : count); ++k) {
      const auto levels = hn::PromoteTo(integers, hn::LoadU(bytes, top + k * stride + start));
      sum = hn::MulAdd(hn::ConvertTo(d, levels), hn::Set(d, weights[k]), sum);
    }
    hn::StoreU(sum, d, out + start);
  }
  return start;
}

// The last values take the same operations, so that none depends on its place in the row.
template <std::int64_t kCount>
void BlendRows(const std::uint8_t* top, std::int64_t stride, const float* HWY_RESTRICT weights,
               std::int64_t count, std::int64_t size, float* HWY_RESTRICT out) {
  const std::int64_t done =
      BlendVectors<kCount>(hn::ScalableTag<float>(), top, stride, weights, count, 0, size, out);
  BlendVectors<kCount>(hn::CappedTag<float, 1>(), top, stride, weights, count, done, size, out);
}

// One pixel to a vector. Its fourth lane is overwritten by the next pixel. kCount is 0 for any.
template <std::int64_t kCount>
void BlendColumns(const float* row, std::int64_t left, const Taps& taps, float* HWY_RESTRICT out) {
  const hn::CappedTag<float, 4> d;
  const std::int64_t count = kCount > 0 ? kCount : taps.count;
  const float* weights = taps.weights.data();
  for (const std::int64_t first : taps.first) {
    for (std::size_t lane = 0; lane < 3; lane += hn::Lanes(d)) {
      const float* from = row + 3 * (first - left) + lane;
      auto sum = hn::Set(d, 0.5F);
      for (std::int64_t k = 0; k < count; ++k)
        sum = hn::MulAdd(hn::LoadU(d, from + 3 * k), hn::Set(d, weights[k]), sum);
      hn::StoreU(sum, d, out + lane);
    }
    weights += count;
    out += 3;
  }
}

// Floats have had a half added, so cutting off their fraction rounds them.
std::int32_t Level(float value) {
  return std::min(std::max(static_cast<std::int32_t>(value), 0), 255);
}
std::int32_t Level(std::uint8_t value) { return value; }

template <typename From, typename T>
void Store(const From* HWY_RESTRICT row, std::int64_t width, const Finish& finish,
           std::int64_t plane, T* HWY_RESTRICT out) {
  const auto factor = finish.factor;
  const auto offset = finish.offset;
  const auto value = [&](std::int64_t x, int c) HWY_ATTR {
    const auto level = Level(row[3 * x + c]);
    if constexpr (std::is_integral_v<T>)
      return static_cast<T>(level);
    else
      return static_cast<float>(level) * factor[c] + offset[c];
  };
  if (std::is_integral_v<T> && !finish.chw) {
    for (std::int64_t i = 0; i < 3 * width; ++i) out[i] = Level(row[i]);
    return;
  }
  if (!finish.chw) {
    for (std::int64_t x = 0; x < width; ++x) {
      for (int c = 0; c < 3; ++c) out[3 * x + c] = value(x, c);
    }
    return;
  }
  for (std::int64_t x = 0; x < width; ++x) {
    for (int c = 0; c < 3; ++c) out[c * plane + x] = value(x, c);
  }
}

void ResampleRgbKernel(const Array& image, const Region& region, const WarpTaps& taps,
                       const Finish& finish, double background, const Array& out) {
  const Region read = taps.Footprint();
  const Region& shown = taps.shown;
  const std::int64_t height = out.shape()[finish.chw ? 1 : 0];
  const std::int64_t width = out.shape()[finish.chw ? 2 : 1];
  thread_local std::vector<float> wide;
  thread_local std::vector<float> narrow;
  wide.resize(3 * read.width + kSlack);
  narrow.resize(3 * width + kSlack);
  const auto clear = [&](std::int64_t from, std::int64_t to) {
    std::fill(narrow.data() + 3 * from, narrow.data() + 3 * to, static_cast<float>(background));
  };
  constexpr std::array kByCount = {BlendColumns<0>, BlendColumns<1>, BlendColumns<2>,
                                   BlendColumns<3>, BlendColumns<4>, BlendColumns<5>,
                                   BlendColumns<6>, BlendColumns<7>};
  const auto blend_columns =
      kByCount[taps.columns.count < std::ssize(kByCount) ? taps.columns.count : 0];
  constexpr std::array kRowsByCount = {BlendRows<0>, BlendRows<1>, BlendRows<2>, BlendRows<3>,
                                       BlendRows<4>, BlendRows<5>, BlendRows<6>, BlendRows<7>};
  const auto blend_rows =
      kRowsByCount[taps.rows.count < std::ssize(kRowsByCount) ? taps.rows.count : 0];
  const std::int64_t stride = 3 * region.width;
  const std::uint8_t* corner = image.values<std::uint8_t>().data() + 3 * (read.left - region.left);
  const std::int64_t plane = height * width;
  const auto store = [&](const auto* row, std::int64_t y) HWY_ATTR {
    const std::int64_t start = y * width * (finish.chw ? 1 : 3);
    if (out.dtype() == DType::kUint8) {
      Store(row, width, finish, plane, out.values<std::uint8_t>().data() + start);
    } else {
      Store(row, width, finish, plane, out.values<float>().data() + start);
    }
  };
  const auto apart = [](std::int64_t a, std::int64_t b) { return b != a + 1; };
  const bool copies =
      taps.rows.count == 1 && taps.columns.count == 1 && shown.width == width &&
      std::ranges::adjacent_find(taps.columns.first, apart) == taps.columns.first.end();
  for (std::int64_t y = 0; y < height; ++y) {
    const std::int64_t row = y - shown.top;
    if (row < 0 || row >= shown.height) {
      clear(0, width);
      store(narrow.data(), y);
      continue;
    }
    const std::uint8_t* top = corner + (taps.rows.first[row] - region.top) * stride;
    if (copies) {
      store(top, y);
      continue;
    }
    blend_rows(top, stride, &taps.rows.weights[row * taps.rows.count], taps.rows.count,
               3 * read.width, wide.data());
    blend_columns(wide.data(), read.left, taps.columns, &narrow[3 * shown.left]);
    clear(0, shown.left);
    clear(shown.left + shown.width, width);
    store(narrow.data(), y);
  }
}

}  // namespace
}  // namespace sureload::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sureload {

HWY_EXPORT(ResampleRgbKernel);

void ResampleRgb(const Array& image, const Region& region, const WarpTaps& taps,
                 const Finish& finish, double background, const Array& out) {
  HWY_DYNAMIC_DISPATCH(ResampleRgbKernel)(image, region, taps, finish, background, out);
}

}  // namespace sureload
#endif
