#include "loader/checks/scan.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "values/elements.h"

// Highway compiles this file once for each instruction set. The loops are written without branches
// so that the compiler vectorises them for every element type.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "loader/checks/scan.cc"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sureload::HWY_NAMESPACE {
namespace {

constexpr std::size_t kBlock = 256;

template <typename T>
using Flag = std::conditional_t<sizeof(T) == 1, std::uint8_t,
                                std::conditional_t<sizeof(T) == 2, std::uint16_t, std::uint32_t>>;

// The nearest value of T on the inner side of a bound. Floats round to nearest instead, so that a
// float32 0.1 is within [0, 0.1].
template <typename T>
T Limit(long double bound, bool upper) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(std::clamp<long double>(upper ? std::floor(bound) : std::ceil(bound),
                                                  std::numeric_limits<T>::min(),
                                                  std::numeric_limits<T>::max()));
  } else {
    return static_cast<T>(bound);
  }
}

template <typename T>
bool Within(std::span<const T> values, std::span<const Bounds> columns) {
  using Wide = decltype(Widen(T{}));
  const std::size_t period =
      std::min(values.size(), (kBlock + columns.size() - 1) / columns.size() * columns.size());
  std::vector<Wide> low(period);
  std::vector<Wide> high(period);
  std::vector<Flag<Wide>> strict(period);
  for (std::size_t i = 0; i < period; ++i) {
    const bool repeat = i >= columns.size();
    low[i] = repeat ? low[i - columns.size()] : Limit<Wide>(columns[i].min, false);
    high[i] = repeat ? high[i - columns.size()] : Limit<Wide>(columns[i].max, true);
    strict[i] = repeat ? strict[i - columns.size()] : !columns[i].nan_allowed;
    if (!repeat && std::is_integral_v<T> && (low[i] < columns[i].min || high[i] > columns[i].max))
      return false;
  }
  Flag<Wide> bad = 0;
  for (std::size_t start = 0; start < values.size(); start += period) {
    const std::size_t count = std::min(period, values.size() - start);
    const T* block = values.data() + start;
    for (std::size_t i = 0; i < count; ++i) {
      const Wide value = Widen(block[i]);
      bad |= Flag<Wide>(value < low[i]) | Flag<Wide>(value > high[i]) |
             (Flag<Wide>(std::isnan(value)) & strict[i]);
    }
  }
  return bad == 0;
}

// Point clouds, for which this is most of the work. Vectors that are `columns` apart hold the same
// columns, so each set of bounds stays in registers for a run of them.
bool FloatsWithin(std::span<const float> values, std::span<const Bounds> columns) {
  namespace hn = hwy::HWY_NAMESPACE;
  const hn::ScalableTag<float> d;
  constexpr std::size_t kRun = 16;
  const std::size_t lanes = hn::Lanes(d);
  const std::size_t period = lanes * columns.size();
  std::vector<float> low(period);
  std::vector<float> high(period);
  for (std::size_t i = 0; i < period; ++i) {
    low[i] = static_cast<float>(columns[i % columns.size()].min);
    high[i] = static_cast<float>(columns[i % columns.size()].max);
  }
  // Comparisons with NaN are false, so it fails both.
  auto above = hn::FirstN(d, lanes);
  auto below = above;
  for (; values.size() >= kRun * period; values = values.subspan(kRun * period)) {
    for (std::size_t phase = 0; phase < period; phase += lanes) {
      const auto min = hn::LoadU(d, &low[phase]);
      const auto max = hn::LoadU(d, &high[phase]);
#pragma GCC unroll 16
      for (std::size_t i = 0; i < kRun; ++i) {
        // The strides below hide from the CPU that the array is read from start to end.
        if (i % 2 == 0) hwy::Prefetch(values.data() + 2 * kRun * period + phase * kRun + i * lanes);
        const auto value = hn::LoadU(d, values.data() + i * period + phase);
        above = hn::And(above, hn::Ge(value, min));
        below = hn::And(below, hn::Le(value, max));
      }
    }
  }
  return hn::AllTrue(d, hn::And(above, below)) && Within(values, columns);
}

template <typename T>
bool InSpans(std::span<const T> values, std::span<const Span> spans) {
  std::vector<std::pair<T, T>> limits;
  for (const Span& span : spans) {
    if (std::cmp_less(span.max, std::numeric_limits<T>::min()) ||
        std::cmp_greater(span.min, std::numeric_limits<T>::max()))
      continue;
    limits.emplace_back(Limit<T>(span.min, false), Limit<T>(span.max, true));
  }
  std::array<std::uint8_t, 4 * kBlock> flags{};
  for (std::size_t start = 0; start < values.size(); start += flags.size()) {
    const std::size_t count = std::min(flags.size(), values.size() - start);
    const T* block = values.data() + start;
    std::uint8_t* allowed = flags.data();
    flags.fill(0);
    for (auto [low, high] : limits) {
      for (std::size_t i = 0; i < count; ++i)
        allowed[i] |= std::uint8_t(block[i] >= low) & std::uint8_t(block[i] <= high);
    }
    std::uint8_t all = 1;
    for (std::size_t i = 0; i < count; ++i) all &= allowed[i];
    if (all == 0) return false;
  }
  return true;
}

template <typename T>
std::size_t Nonzero(std::span<const T> values, bool pairs) {
  std::size_t count = 0;
  if (pairs) {
    for (std::size_t i = 0; i < values.size(); i += 2)
      count += Widen(values[i]) != 0 || Widen(values[i + 1]) != 0;
  } else {
    for (const T value : values) count += Widen(value) != 0;
  }
  return count;
}

template <typename T>
Extent Extremes(std::span<const T> values) {
  if (values.empty()) return {};
  if constexpr (std::is_integral_v<T>) {
    T min = values[0];
    T max = values[0];
    for (const T value : values) {
      min = std::min(min, value);
      max = std::max(max, value);
    }
    return {static_cast<double>(min), static_cast<double>(max)};
  }
  if constexpr (!std::is_integral_v<T> && sizeof(T) <= 8) {
    // With the bits of negatives flipped, floats sort as integers do, NaN and infinity outermost.
    using Bits = hwy::SignedFromSize<sizeof(T)>;
    const auto flip = [](Bits bits) -> Bits {
      return bits ^ ((bits >> (8 * sizeof(T) - 1)) & std::numeric_limits<Bits>::max());
    };
    Bits min = std::numeric_limits<Bits>::max();
    Bits max = std::numeric_limits<Bits>::min();
    for (const T value : values) {
      min = std::min(min, flip(std::bit_cast<Bits>(value)));
      max = std::max(max, flip(std::bit_cast<Bits>(value)));
    }
    const Extent extent{Widen(std::bit_cast<T>(flip(min))), Widen(std::bit_cast<T>(flip(max)))};
    if (std::isfinite(extent.min) && std::isfinite(extent.max)) return extent;
  }
  Extent extent;
  for (const T value : values) {
    const auto wide = static_cast<double>(Widen(value));
    extent.Add(std::isfinite(Widen(value)) ? Extent{wide, wide} : Extent{.non_finite = 1});
  }
  return extent;
}

Extent MeasureKernel(DType dtype, std::span<const std::byte> bytes) {
  return VisitScalar(dtype, [&]<typename T>(T) {
    return Extremes<T>({reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)});
  });
}

bool AllWithinKernel(const Array& array, std::span<const Bounds> columns) {
  if (array.dtype() == DType::kFloat32 && columns.size() <= 64 &&
      std::ranges::none_of(columns, &Bounds::nan_allowed)) {
    return FloatsWithin(Scalars<const float>(array), columns);
  }
  return VisitScalar(array.dtype(),
                     [&]<typename T>(T) { return Within<T>(Scalars<const T>(array), columns); });
}

bool AllInSpansKernel(const Array& array, std::span<const Span> spans) {
  return VisitScalar(array.dtype(), [&]<typename T>(T) {
    if constexpr (std::is_integral_v<T>) return InSpans<T>(Scalars<const T>(array), spans);
    return false;
  });
}

std::size_t CountNonzeroKernel(const Array& array) {
  return VisitScalar(array.dtype(), [&]<typename T>(T) {
    return Nonzero<T>(Scalars<const T>(array), IsComplex(array.dtype()));
  });
}

}  // namespace
}  // namespace sureload::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sureload {

HWY_EXPORT(AllWithinKernel);
HWY_EXPORT(AllInSpansKernel);
HWY_EXPORT(CountNonzeroKernel);
HWY_EXPORT(MeasureKernel);

Extent Measure(DType dtype, std::span<const std::byte> bytes) {
  return HWY_DYNAMIC_DISPATCH(MeasureKernel)(dtype, bytes);
}
bool AllWithin(const Array& array, std::span<const Bounds> columns) {
  return HWY_DYNAMIC_DISPATCH(AllWithinKernel)(array, columns);
}
bool AllInSpans(const Array& array, std::span<const Span> spans) {
  return HWY_DYNAMIC_DISPATCH(AllInSpansKernel)(array, spans);
}
std::size_t CountNonzero(const Array& array) {
  return HWY_DYNAMIC_DISPATCH(CountNonzeroKernel)(array);
}

}  // namespace sureload
#endif
