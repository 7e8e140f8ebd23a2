#pragma once

#include <algorithm>
#include <cstddef>
#include <limits>
#include <span>

#include "sureload/spec.h"

// Passes over whole arrays, with the widest vectors that this CPU has. They say only whether all is
// well; value_rules.h finds out what is not.

namespace sureload {

/// What one column may hold. NaN passes only with `nan_allowed`.
struct Bounds {
  long double min = -std::numeric_limits<long double>::infinity();
  long double max = std::numeric_limits<long double>::infinity();
  bool nan_allowed = true;

  void Narrow(long double low, long double high) {
    min = std::max(min, low);
    max = std::min(max, high);
  }
};

/// Whether each scalar is within its bounds, which repeat along the array.
bool AllWithin(const Array& array, std::span<const Bounds> columns);
/// Whether each element is in one of the spans. For integer arrays.
bool AllInSpans(const Array& array, std::span<const Span> spans);
std::size_t CountNonzero(const Array& array);

/// The extremes of the finite scalars, and the number of the others.
struct Extent {
  double min = std::numeric_limits<double>::infinity();
  double max = -std::numeric_limits<double>::infinity();
  std::int64_t non_finite = 0;

  void Add(const Extent& other) {
    *this = {std::min(min, other.min), std::max(max, other.max), non_finite + other.non_finite};
  }
};
Extent Measure(DType dtype, std::span<const std::byte> bytes);
inline Extent Measure(const Array& array) { return Measure(array.dtype(), array.bytes()); }

}  // namespace sureload
