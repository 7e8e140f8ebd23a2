#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <span>

#include "loader/checks/scan.h"
#include "values/elements.h"

namespace sureload {

/// What one field of one sample held as it was delivered. Python reads arrays of these as they lie
/// in memory, so the layout is that of `_RECORD` in python/sureload/_explaining/measures.py.
struct SampleExtent {
  /// The sample's place in its batch, and the field's among the names that go with the array.
  std::uint32_t sample = 0;
  std::uint32_t field = 0;
  double min = Extent{}.min;
  double max = Extent{}.max;
  std::uint32_t non_finite = 0;
  /// How many numbers there are, where 2 stands for any more too.
  std::uint16_t count = 0;
  /// 1 if any is of a floating type.
  std::uint16_t floating = 0;

  void Add(const Extent& extent, std::size_t numbers, bool of_floats) {
    constexpr std::int64_t kMost = std::numeric_limits<std::uint32_t>::max();
    min = std::min(min, extent.min);
    max = std::max(max, extent.max);
    non_finite = static_cast<std::uint32_t>(std::min(non_finite + extent.non_finite, kMost));
    count = static_cast<std::uint16_t>(std::min<std::size_t>(count + numbers, 2));
    floating |= of_floats ? 1 : 0;
  }
  void Add(DType dtype, std::span<const std::byte> bytes) {
    const std::size_t size = SizeOf(dtype);
    const std::size_t numbers = (bytes.size() >= size ? 1 : 0) + (bytes.size() > size ? 1 : 0);
    Add(Measure(dtype, bytes), numbers, IsFloat(dtype));
  }
};
static_assert(sizeof(SampleExtent) == 32);

}  // namespace sureload
