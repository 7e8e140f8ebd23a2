#include <cstring>

#include "codecs/formats/png_fast.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "codecs/formats/png_unfilter.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sureload::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

enum Filter : std::uint8_t { kNone, kSub, kUp, kAverage, kPaeth };

// Each pixel depends on the one to its left, so a vector holds just one, of up to eight bytes. The
// lanes beyond it give rubbish, which the next pixel overwrites.
template <Filter kFilter>
void Predict(const std::uint8_t* from, const std::uint8_t* above, std::uint8_t* to,
             std::size_t size, std::size_t step) {
  const hn::CappedTag<std::int16_t, 8> d;
  const hn::Rebind<std::uint8_t, decltype(d)> bytes;
  const auto low_byte = hn::Set(d, 0xff);
  for (std::size_t lane = 0; lane < step; lane += hn::Lanes(d)) {
    auto left = hn::Zero(d);
    auto corner = left;
    for (std::size_t i = lane; i < size; i += step) {
      const auto up = hn::PromoteTo(d, hn::LoadU(bytes, above + i));
      auto guess = left;
      if constexpr (kFilter == kAverage) guess = hn::ShiftRight<1>(hn::Add(left, up));
      if constexpr (kFilter == kPaeth) {
        const auto down = hn::Sub(up, corner);
        const auto across = hn::Sub(left, corner);
        const auto to_left = hn::Abs(down);
        const auto to_up = hn::Abs(across);
        const auto to_corner = hn::Abs(hn::Add(down, across));
        guess = hn::IfThenElse(hn::Gt(to_left, hn::Min(to_up, to_corner)),
                               hn::IfThenElse(hn::Gt(to_up, to_corner), corner, up), left);
        corner = up;
      }
      left = hn::And(hn::Add(hn::PromoteTo(d, hn::LoadU(bytes, from + i)), guess), low_byte);
      hn::StoreU(hn::DemoteTo(bytes, left), bytes, to + i);
    }
  }
}

bool UnfilterRowKernel(const std::uint8_t* from, const std::uint8_t* above, std::uint8_t* to,
                       std::size_t size, std::size_t step) {
  switch (*from++) {
    case kNone: std::memcpy(to, from, size); break;
    case kSub: Predict<kSub>(from, above, to, size, step); break;
    case kUp:
      for (std::size_t i = 0; i < size; ++i) to[i] = from[i] + above[i];
      break;
    case kAverage: Predict<kAverage>(from, above, to, size, step); break;
    case kPaeth: Predict<kPaeth>(from, above, to, size, step); break;
    default: return false;
  }
  return true;
}

}  // namespace
}  // namespace sureload::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sureload {

HWY_EXPORT(UnfilterRowKernel);

bool UnfilterRow(const std::uint8_t* from, const std::uint8_t* above, std::uint8_t* to,
                 std::size_t size, std::size_t step) {
  return HWY_DYNAMIC_DISPATCH(UnfilterRowKernel)(from, above, to, size, step);
}

}  // namespace sureload
#endif
