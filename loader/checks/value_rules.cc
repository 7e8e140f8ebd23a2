#include "loader/checks/value_rules.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <set>

#include "loader/checks/scan.h"
#include "loader/spec/describe.h"
#include "loader/values/elements.h"
#include "loader/values/text.h"

namespace sureload {
namespace {

constexpr long double kInfinity = std::numeric_limits<long double>::infinity();

bool Contains(const Span& span, long double value) {
  return value >= span.min && value <= span.max;
}

bool AnyContains(const std::vector<Span>& spans, long double value) {
  return std::ranges::any_of(spans, [&](const Span& span) { return Contains(span, value); });
}

// A Check, resolved for each column of one array.
class Rules {
 public:
  Rules(const Check& check, const Array& array)
      : check_(check), array_(array), per_element_(IsComplex(array.dtype()) ? 2 : 1) {
    by_column_ = !check.finite_except.empty() ||
                 std::ranges::any_of(check.range,
                                     [](const Range& range) { return range.columns.has_value(); });
    const std::int64_t width = by_column_ && !array.shape().empty() ? array.shape().back() : 1;
    for (std::int64_t column = 0; column < width && array.size() > 0; ++column) {
      Bounds bounds{-kInfinity, kInfinity,
                    !check.finite || AnyContains(check.finite_except, column)};
      for (const Range& range : check.range) {
        if (range.columns && !Contains(*range.columns, column)) continue;
        bounds.min = std::max(bounds.min, AsStored(range.min));
        bounds.max = std::min(bounds.max, AsStored(range.max));
      }
      columns_.insert(columns_.end(), per_element_, bounds);
    }
  }

  // A rule for a column that is not there would otherwise pass unnoticed.
  [[nodiscard]] std::optional<Fault> MissingColumn() const {
    const std::int64_t width = array_.shape().empty() ? 1 : array_.shape().back();
    for (const Range& range : check_.range) {
      if (!range.columns || array_.size() == 0) continue;
      const std::int64_t last =
          range.columns->max == Span{}.max ? range.columns->min : range.columns->max;
      if (last < width) continue;
      return Fault{Reason::kShape,
                   fmt::format("has {}, but `range` names column {}", Count(width, "column"), last),
                   fmt::format("at least {} columns", last + 1), ToString(array_.shape())};
    }
    return std::nullopt;
  }

  [[nodiscard]] bool SurelyFine() const {
    if (array_.size() == 0) return true;
    if (!check_.values.empty() && !AllInSpans(array_, check_.values)) return false;
    if (check_.range.empty() && !check_.fits && !(check_.finite && IsFloat(array_.dtype())))
      return true;
    std::vector<Bounds> tight = columns_;
    for (Bounds& bounds : tight) {
      const bool finite = !bounds.nan_allowed && IsFloat(array_.dtype());
      if (!finite && !check_.fits) continue;
      const DType widest = SizeOf(array_.dtype()) == 2 ? DType::kFloat32 : array_.dtype();
      const long double largest = LargestFinite(check_.fits.value_or(widest));
      bounds = {std::max(bounds.min, -largest), std::min(bounds.max, largest), bounds.nan_allowed};
    }
    return AllWithin(array_, tight);
  }

  // Calls `visit` with the index and value of each element that gives a fault of `reason`.
  void ForEachOffender(Reason reason,
                       const std::function<void(std::size_t, long double)>& visit) const {
    if ((reason == Reason::kValues && check_.values.empty()) ||
        (reason == Reason::kOverflow && !check_.fits) ||
        (reason == Reason::kRange && check_.range.empty()) ||
        (reason == Reason::kNonFinite && !IsFloat(array_.dtype()))) {
      return;
    }
    VisitScalar(array_.dtype(), [&]<typename T>(T) {
      const std::span<const T> scalars = Scalars<const T>(array_);
      for (std::size_t i = 0, column = 0; i < scalars.size();
           ++i, column = column + 1 == columns_.size() ? 0 : column + 1) {
        if (Offends(reason, Widen(scalars[i]), columns_[column]))
          visit(i / per_element_, Widen(scalars[i]));
      }
    });
  }

  [[nodiscard]] std::optional<Fault> Find(Reason reason) const {
    std::size_t count = 0;
    std::size_t first = 0;
    long double value = 0;
    ForEachOffender(reason, [&](std::size_t index, long double offender) {
      if (count++ > 0) return;
      first = index;
      value = offender;
    });
    if (count == 0) return std::nullopt;
    const std::string found = array_.dtype() == DType::kFloat32
                                  ? fmt::format("{}", static_cast<float>(value))
                                  : fmt::format("{}", static_cast<double>(value));
    Shape index = array_.shape();
    auto rest = static_cast<std::int64_t>(first);
    for (auto axis = index.rbegin(); axis != index.rend(); ++axis)
      *axis = std::exchange(rest, rest / *axis) % *axis;
    const auto [expected, complaint] =
        Wording(reason, columns_[first * per_element_ % columns_.size()]);
    if (index.empty())
      return Fault{reason, fmt::format("the value {} is {}", found, complaint), expected, found};
    const std::string place =
        index.size() == 2 ? fmt::format("row {}, column {}", index[0], index[1]) : ToString(index);
    return Fault{reason,
                 fmt::format("{} of {} {} {}; the first is {} at {}", count,
                             Count(static_cast<std::int64_t>(array_.size()), "value"),
                             count == 1 ? "is" : "are", complaint, found, place),
                 expected, found, index[0]};
  }

 private:
  // A bound as the array's type would hold it, so that a float32 0.1 is within [0, 0.1].
  [[nodiscard]] long double AsStored(double bound) const {
    if (!IsFloat(array_.dtype()) || !Holds(array_.dtype(), bound)) return bound;
    return VisitScalar(array_.dtype(),
                       [&]<typename T>(T) -> long double { return Widen(Narrow<T>(bound)); });
  }

  template <typename T>
  [[nodiscard]] bool Offends(Reason reason, T value, const Bounds& bounds) const {
    if (reason == Reason::kNonFinite) return !std::isfinite(value) && !bounds.nan_allowed;
    // Each bad value has one reason. Where infinity is allowed, a range still applies to it.
    if (std::isnan(value) ||
        (std::isinf(value) && (!bounds.nan_allowed || reason != Reason::kRange)))
      return false;
    const auto wide = static_cast<long double>(value);
    if (reason == Reason::kRange) return wide < bounds.min || wide > bounds.max;
    if (reason == Reason::kValues)
      return wide != std::floor(wide) || !AnyContains(check_.values, wide);
    return std::fabs(wide) > LargestFinite(check_.fits.value());
  }

  [[nodiscard]] std::pair<std::string, std::string> Wording(Reason reason,
                                                            const Bounds& bounds) const {
    if (reason == Reason::kNonFinite) return {"finite values", "not finite"};
    if (reason == Reason::kOverflow) {
      const std::string_view type = Name(check_.fits.value());
      return {fmt::format("values that fit {}", type), fmt::format("too large for {}", type)};
    }
    if (reason == Reason::kRange) {
      const std::string range = fmt::format("[{:.7g}, {:.7g}]", static_cast<double>(bounds.min),
                                            static_cast<double>(bounds.max));
      return {range, by_column_ ? fmt::format("outside a column's range, here {}", range)
                                : "outside " + range};
    }
    std::vector<std::string> spans;
    for (const Span& span : check_.values) spans.push_back(ToString(span));
    const std::string allowed = fmt::format("{}", fmt::join(spans, ", "));
    return {allowed, "not among " + allowed};
  }

  const Check& check_;
  const Array& array_;
  std::size_t per_element_;
  bool by_column_ = false;
  std::vector<Bounds> columns_;
};

std::optional<Fault> FindSparse(const Check& check, const Array& array) {
  if (check.min_nonzero == 0) return std::nullopt;
  const double share = array.size() == 0 ? 0
                                         : static_cast<double>(CountNonzero(array)) /
                                               static_cast<double>(array.size());
  if (share >= check.min_nonzero) return std::nullopt;
  return Fault{Reason::kSparse,
               fmt::format("{:.3g}% of the values are non-zero, and at least {:.3g}% must be",
                           100 * share, 100 * check.min_nonzero),
               fmt::format("at least {}", check.min_nonzero), fmt::format("{:.4g}", share)};
}

}  // namespace

bool ChecksValues(const Check& check, DType dtype) {
  return (check.finite && IsFloat(dtype)) || !check.range.empty() || !check.values.empty() ||
         check.fits || check.min_nonzero > 0;
}

std::vector<Fault> CheckValues(const Check& check, const Array& array) {
  if (!ChecksValues(check, array.dtype())) return {};
  if (array.dtype() == DType::kText)
    return {{Reason::kDtype, "is text, but its checks are about numbers", "numbers", "text"}};
  const Rules rules(check, array);
  if (auto fault = rules.MissingColumn()) return {*fault};
  std::vector<Fault> faults;
  if (!rules.SurelyFine()) {
    for (const Reason reason :
         {Reason::kNonFinite, Reason::kRange, Reason::kValues, Reason::kOverflow}) {
      if (auto fault = rules.Find(reason)) faults.push_back(*fault);
    }
  }
  if (auto fault = FindSparse(check, array)) faults.push_back(*fault);
  return faults;
}

Array DropRows(const Check& check, const Array& array, Reason reason) {
  Shape shape = array.shape();
  const std::size_t row_size = array.size() / shape[0];
  std::vector<bool> dropped(shape[0]);
  Rules(check, array).ForEachOffender(reason, [&](std::size_t index, long double) {
    dropped[index / row_size] = true;
  });
  shape[0] = std::count(dropped.begin(), dropped.end(), false);
  Array kept(array.dtype(), shape);
  const std::size_t row_bytes = row_size * SizeOf(array.dtype());
  std::byte* out = kept.bytes().data();
  for (std::size_t row = 0; row < dropped.size(); ++row) {
    if (!dropped[row]) out = std::copy_n(array.bytes().data() + row * row_bytes, row_bytes, out);
  }
  return kept;
}

Array FillValues(const Check& check, const Array& array, Reason reason, double value) {
  Array filled(array.dtype(), array.shape());
  std::ranges::copy(array.bytes(), filled.bytes().begin());
  const Array one(array.dtype(), {});
  Fill(one, value);
  Rules(check, array).ForEachOffender(reason, [&](std::size_t index, long double) {
    std::ranges::copy(one.bytes(), filled.bytes().data() + index * one.bytes().size());
  });
  return filled;
}

}  // namespace sureload
