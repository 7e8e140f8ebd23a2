#include "loader/transforms/value_steps.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "loader/values/elements.h"
#include "loader/values/overloaded.h"

namespace sureload {
namespace {

using namespace transform;

std::int64_t LastAxis(const Array& array) {
  return array.shape().empty() ? 1 : array.shape().back();
}

Fault WrongShape(const Array& array, const std::string& need) {
  return {Reason::kShape, fmt::format("has the shape {}, but {}", ToString(array.shape()), need),
          need, ToString(array.shape())};
}

// Each value times a factor plus an offset, which repeat along the array.
Array Affine(const Array& array, const std::vector<std::pair<float, float>>& channels) {
  Array out(DType::kFloat32, array.shape());
  float* to = out.values<float>().data();
  VisitScalar(array.dtype(), [&]<typename T>(T) {
    const std::span<T> from = Scalars<T>(array);
    for (std::size_t c = 0; c < channels.size(); ++c) {
      const auto [factor, offset] = channels[c];
      for (std::size_t i = c; i < from.size(); i += channels.size())
        to[i] = static_cast<float>(Widen(from[i])) * factor + offset;
    }
  });
  return out;
}

Result<Array> ApplyNormalize(const Normalize& step, const Array& array) {
  const std::size_t count = std::max(step.mean.size(), step.std.size());
  if (count > 1 && std::cmp_not_equal(count, LastAxis(array)))
    return WrongShape(array, fmt::format("normalize is for {} channels", count));
  std::vector<std::pair<float, float>> channels;
  for (std::size_t c = 0; c < count; ++c)
    channels.push_back(NormalizeChannel(step, array.dtype(), c));
  return Affine(array, channels);
}

// The result keeps the input's type if that holds the whole table, whichever values a sample has.
Result<Array> ApplyLut(const Lut& step, const Array& array) {
  if (!IsInteger(array.dtype()))
    return Fault{Reason::kDtype, fmt::format("is {}, but lut needs integers", Name(array.dtype()))};
  const auto holds = [&](DType dtype) {
    return std::ranges::all_of(step.table,
                               [&](const auto& entry) { return Holds(dtype, entry.second); });
  };
  const DType dtype = holds(array.dtype())
                          ? array.dtype()
                          : (holds(DType::kInt64) ? DType::kInt64 : DType::kFloat32);
  const std::int64_t low = step.table.begin()->first;
  const std::int64_t high = step.table.rbegin()->first;
  std::vector<double> table(high - low + 1, NAN);
  for (const auto& [from, to] : step.table) table[from - low] = to;
  Array out(dtype, array.shape());
  std::optional<std::string> stray;
  VisitScalar(array.dtype(), [&]<typename From>(From) {
    if constexpr (std::is_integral_v<From>) {
      const auto map = [&]<typename To>(To) {
        To* to = Scalars<To>(out).data();
        for (const From value : Scalars<From>(array)) {
          const bool inside =
              std::cmp_greater_equal(value, low) && std::cmp_less_equal(value, high);
          const double mapped = inside ? table[static_cast<std::int64_t>(value) - low] : NAN;
          if (std::isnan(mapped)) return void(stray = std::to_string(value));
          *to++ = static_cast<To>(mapped);
        }
      };
      if (dtype == array.dtype()) return map(From{});
      return dtype == DType::kInt64 ? map(std::int64_t{}) : map(0.0F);
    }
  });
  if (stray)
    return Fault{Reason::kValues, fmt::format("holds {}, which its lut does not map", *stray),
                 "a key of the lut", *stray};
  return out;
}

Result<Array> ApplyColumns(const Columns& step, const Array& array) {
  const std::int64_t last = std::ranges::max(step.indices);
  if (array.shape().empty() || last >= LastAxis(array))
    return WrongShape(array, fmt::format("`columns` names column {}", last));
  Shape shape = array.shape();
  shape.back() = std::ssize(step.indices);
  Array out(array.dtype(), shape);
  VisitScalar(array.dtype(), [&]<typename T>(T) {
    const std::span<T> from = Scalars<T>(array);
    T* to = Scalars<T>(out).data();
    for (std::size_t row = 0, width = LastAxis(array); row < from.size(); row += width) {
      for (const std::int64_t column : step.indices) *to++ = from[row + column];
    }
  });
  return out;
}

// Floats lose their fraction on the way to an integer, as in torch.
template <typename To, typename Wide>
bool Fits(Wide value, double largest) {
  if constexpr (std::is_integral_v<To> && std::is_integral_v<Wide>) {
    return std::in_range<To>(value);
  } else if constexpr (std::is_integral_v<To>) {
    const auto whole = std::trunc(static_cast<long double>(value));
    return whole >= std::numeric_limits<To>::min() && whole <= std::numeric_limits<To>::max();
  } else {
    return std::fabs(static_cast<double>(value)) <= largest || !std::isfinite(value);
  }
}

Result<Array> ApplyCast(DType dtype, const Array& array) {
  if (dtype == array.dtype()) return array;
  Array out(dtype, array.shape());
  const double largest = LargestFinite(dtype);
  std::optional<double> excess;
  VisitScalar(array.dtype(), [&]<typename From>(From) {
    VisitScalar(dtype, [&]<typename To>(To) {
      To* to = Scalars<To>(out).data();
      for (const From value : Scalars<From>(array)) {
        if (dtype != DType::kBool && !Fits<To>(Widen(value), largest))
          return void(excess = static_cast<double>(Widen(value)));
        *to++ = dtype == DType::kBool ? Narrow<To>(Widen(value) != 0) : Narrow<To>(Widen(value));
      }
    });
  });
  if (!excess) return out;
  return Fault{Reason::kOverflow,
               fmt::format("holds {:.7g}, which a cast to {} would overflow", *excess, Name(dtype)),
               fmt::format("values that fit {}", Name(dtype)), fmt::format("{:.7g}", *excess)};
}

Result<Array> ApplyChw(const Array& array) {
  const Shape& shape = array.shape();
  if (shape.size() == 2) return array.View(array.dtype(), {1, shape[0], shape[1]});
  if (shape.size() != 3) return WrongShape(array, "chw needs [H, W] or [H, W, C]");
  Array out(array.dtype(), {shape[2], shape[0], shape[1]});
  VisitScalar(array.dtype(), [&]<typename T>(T) {
    const std::span<T> from = Scalars<T>(array);
    T* to = Scalars<T>(out).data();
    for (std::size_t c = 0, channels = shape[2]; c < channels; ++c) {
      for (std::size_t i = c; i < from.size(); i += channels) *to++ = from[i];
    }
  });
  return out;
}

}  // namespace

std::pair<float, float> NormalizeChannel(const Normalize& step, DType dtype, std::size_t channel) {
  const double top = VisitScalar(dtype, [&]<typename T>(T) {
    if constexpr (std::is_integral_v<T>)
      return dtype == DType::kBool ? 1.0 : static_cast<double>(std::numeric_limits<T>::max());
    return 1.0;
  });
  const double spread = step.std[channel % step.std.size()];
  return {static_cast<float>(1 / (top * spread)),
          static_cast<float>(-step.mean[channel % step.mean.size()] / spread)};
}

Result<Array> ApplyValueStep(const Transform& step, const Array& array) {
  return std::visit(
      Overloaded{[&](const Normalize& s) { return ApplyNormalize(s, array); },
                 [&](const Scale& s) {
                   return Result<Array>(Affine(array, {{static_cast<float>(s.factor), 0.0F}}));
                 },
                 [&](const Lut& s) { return ApplyLut(s, array); },
                 [&](const Columns& s) { return ApplyColumns(s, array); },
                 [&](const Cast& s) { return ApplyCast(s.dtype, array); },
                 [&](const Chw&) { return ApplyChw(array); },
                 [&](const auto&) { return Result<Array>(array); }},
      step);
}

}  // namespace sureload
