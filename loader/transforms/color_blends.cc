#include <algorithm>
#include <array>
#include <cmath>

#include "loader/transforms/colors.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "loader/transforms/color_blends.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sureload::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Integers = hn::Rebind<std::int32_t, Floats>;
using Levels = hn::Rebind<std::uint8_t, Floats>;
using Vector = hn::Vec<Floats>;

Vector ToFloats(hn::Vec<Levels> levels) {
  return hn::ConvertTo(Floats(), hn::PromoteTo(Integers(), levels));
}
// Fractions are cut off, and what is out of range is clamped.
hn::Vec<Levels> ToLevels(Vector floats) {
  return hn::DemoteTo(Levels(), hn::ConvertTo(Integers(), floats));
}
Vector All(float value) { return hn::Set(Floats(), value); }

// Calls `visit` with runs of `channels` vectors. The last is filled up with zeros.
template <typename Visit>
void ForEachRun(const Array& photo, std::size_t channels, Visit visit) {
  const auto levels = photo.values<std::uint8_t>();
  const std::size_t run = channels * hn::Lanes(Floats());
  const std::size_t whole = levels.size() / run * run;
  for (std::size_t i = 0; i < whole; i += run) visit(levels.data() + i);
  std::array<std::uint8_t, 3 * HWY_MAX_BYTES> rest{};
  std::ranges::copy(levels.subspan(whole), rest.begin());
  visit(rest.data());
  std::copy_n(rest.begin(), levels.size() - whole, levels.data() + whole);
}

template <bool kWrites = true, typename Visit>
void ForEachPixel(const Array& photo, Visit visit) {
  ForEachRun(photo, 3, [&](std::uint8_t* run) HWY_ATTR {
    hn::Vec<Levels> r;
    hn::Vec<Levels> g;
    hn::Vec<Levels> b;
    hn::LoadInterleaved3(Levels(), run, r, g, b);
    Vector red = ToFloats(r);
    Vector green = ToFloats(g);
    Vector blue = ToFloats(b);
    visit(red, green, blue);
    if constexpr (kWrites)
      hn::StoreInterleaved3(ToLevels(red), ToLevels(green), ToLevels(blue), Levels(), run);
  });
}

// Pillow's weights, which add up to 1 and are exact in a float, so that gray keeps its level. Those
// that torchvision has for tensors add up to less, and take a level off.
Vector GrayOf(Vector red, Vector green, Vector blue) {
  constexpr float kUnit = 1.0F / 65536;
  const Vector rounded_red = hn::MulAdd(red, All(19595 * kUnit), All(0.5F));
  return hn::Floor(
      hn::MulAdd(blue, All(7471 * kUnit), hn::MulAdd(green, All(38470 * kUnit), rounded_red)));
}

void BlendKernel(const Array& photo, float factor, float offset) {
  ForEachRun(photo, 1, [=](std::uint8_t* run) HWY_ATTR {
    const Vector levels = ToFloats(hn::LoadU(Levels(), run));
    hn::StoreU(ToLevels(hn::MulAdd(levels, All(factor), All(offset))), Levels(), run);
  });
}

double SumOfGrayKernel(const Array& photo) {
  double sum = 0;
  if (ChannelsOf(photo) == 1) {
    for (const std::uint8_t level : photo.values<std::uint8_t>()) sum += level;
    return sum;
  }
  // Sums of so few levels are exact in a float.
  constexpr int kExactRuns = 1024;
  Vector partial = All(0);
  int runs = 0;
  const auto flush = [&]() HWY_ATTR {
    sum += hn::GetLane(hn::SumOfLanes(Floats(), partial));
    partial = All(0);
  };
  ForEachPixel<false>(photo, [&](Vector& red, Vector& green, Vector& blue) HWY_ATTR {
    partial = hn::Add(partial, GrayOf(red, green, blue));
    if (++runs % kExactRuns == 0) flush();
  });
  flush();
  return sum;
}

void SaturationKernel(const Array& photo, float factor) {
  ForEachPixel(photo, [=](Vector& red, Vector& green, Vector& blue) HWY_ATTR {
    const Vector gray = GrayOf(red, green, blue);
    red = hn::MulAdd(hn::Sub(red, gray), All(factor), gray);
    green = hn::MulAdd(hn::Sub(green, gray), All(factor), gray);
    blue = hn::MulAdd(hn::Sub(blue, gray), All(factor), gray);
  });
}

void SolarizeKernel(const Array& photo, int threshold) {
  for (std::uint8_t& level : photo.values<std::uint8_t>())
    level = level >= threshold ? 255 - level : level;
}

void KeepBitsKernel(const Array& photo, std::uint8_t mask) {
  for (std::uint8_t& level : photo.values<std::uint8_t>()) level &= mask;
}

// The hue counts sixths of a turn from red.
void HueKernel(const Array& photo, float turns) {
  ForEachPixel(photo, [=](Vector& red, Vector& green, Vector& blue) HWY_ATTR {
    const Vector top = hn::Max(red, hn::Max(green, blue));
    const Vector chroma = hn::Sub(top, hn::Min(red, hn::Min(green, blue)));
    const Vector scaled = hn::IfThenElse(
        hn::Eq(top, red), hn::Sub(green, blue),
        hn::IfThenElse(hn::Eq(top, green), hn::MulAdd(chroma, All(2), hn::Sub(blue, red)),
                       hn::MulAdd(chroma, All(4), hn::Sub(red, green))));
    const Vector hue = hn::Add(hn::Div(scaled, hn::Max(chroma, All(1))), All(6 * turns));
    // A channel is at the top within a sixth of its own hue, and at the bottom beyond two.
    const auto channel = [&](float own) HWY_ATTR {
      const Vector apart = hn::Sub(hue, All(own));
      const Vector distance =
          hn::Abs(hn::NegMulAdd(hn::Round(hn::Mul(apart, All(1.0F / 6))), All(6), apart));
      const Vector fall = hn::Min(hn::Max(hn::Sub(distance, All(1)), All(0)), All(1));
      return hn::NegMulAdd(chroma, fall, hn::Add(top, All(0.5F)));
    };
    red = channel(0);
    green = channel(2);
    blue = channel(4);
  });
}

}  // namespace
}  // namespace sureload::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sureload {

HWY_EXPORT(BlendKernel);
HWY_EXPORT(SumOfGrayKernel);
HWY_EXPORT(SaturationKernel);
HWY_EXPORT(HueKernel);
HWY_EXPORT(SolarizeKernel);
HWY_EXPORT(KeepBitsKernel);

void Solarize(const Array& photo, double threshold) {
  HWY_DYNAMIC_DISPATCH(SolarizeKernel)(photo, static_cast<int>(std::ceil(threshold - 1e-6)));
}

void Posterize(const Array& photo, std::int64_t bits) {
  HWY_DYNAMIC_DISPATCH(KeepBitsKernel)(photo, static_cast<std::uint8_t>(0xff00 >> bits));
}

void AdjustBrightness(const Array& photo, float factor) {
  HWY_DYNAMIC_DISPATCH(BlendKernel)(photo, factor, 0);
}

void AdjustContrast(const Array& photo, float factor) {
  const double mean = HWY_DYNAMIC_DISPATCH(SumOfGrayKernel)(photo) /
                      static_cast<double>(photo.shape()[0] * photo.shape()[1]);
  HWY_DYNAMIC_DISPATCH(BlendKernel)(photo, factor, static_cast<float>(mean * (1 - factor)));
}

void AdjustSaturation(const Array& photo, float factor) {
  if (ChannelsOf(photo) == 3) HWY_DYNAMIC_DISPATCH(SaturationKernel)(photo, factor);
}

void AdjustHue(const Array& photo, float turns) {
  if (ChannelsOf(photo) == 3 && turns != 0) HWY_DYNAMIC_DISPATCH(HueKernel)(photo, turns);
}

}  // namespace sureload
#endif
