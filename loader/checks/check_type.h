#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "loader/checks/scan.h"
#include "loader/syntax/mistake.h"
#include "loader/syntax/spec_values.h"
#include "values/elements.h"

// What one key of a field's `check` gives the loader. A column is an index on the last axis.

namespace sureload {

/// Looks at the type and the shape alone.
struct FormRule {
  bool (*applies)(const Check& check);
  std::optional<Fault> (*judge)(const Check& check, DType dtype, const Shape& shape);
};

/// Looks at an array as a whole. Nothing mends its faults.
struct ArrayRule {
  bool (*applies)(const Check& check, DType dtype);
  std::optional<Fault> (*judge)(const Check& check, const Array& array);
};

/// Is given an element's index and its value.
using OffenderVisitor = std::function<void(std::size_t, long double)>;

/// Looks at single elements, so that `fill` and `drop_rows` can mend its faults.
struct ElementRule {
  struct Wording {
    std::string expected;
    /// Follows "the value is".
    std::string complaint;
  };

  Reason reason;
  bool (*applies)(const Check& check, DType dtype);
  void (*find)(const Check& check, const Array& array, const OffenderVisitor& visit);
  Wording (*word)(const Check& check, DType dtype, std::int64_t column);

  /// Two ways to spare good arrays `find`; without either it always runs. The first narrows the
  /// bounds of one scan that all rules share. `by_column` says that columns may differ.
  void (*narrow)(const Check& check, DType dtype, std::int64_t column, Bounds& bounds) = nullptr;
  bool (*by_column)(const Check& check) = nullptr;
  bool (*surely_passes)(const Check& check, const Array& array) = nullptr;
  /// A fault if the rule makes no sense for this array.
  std::optional<Fault> (*find_misfit)(const Check& check, const Array& array) = nullptr;
};

struct CheckType {
  std::string_view key;
  /// The JSON Schema of its value.
  std::string_view schema;
  void (*read)(const Node& value, Check& check);
  /// The value as `read` takes it; null if it is not set.
  SpecJson (*describe)(const Check& check);
  /// Null if every value makes sense.
  void (*validate)(const Check& check, const Scope& scope);
  std::variant<FormRule, ArrayRule, ElementRule> rule;
};

#define SURELOAD_CHECK(check) extern const CheckType check;
#include "loader/checks/registry.def"
#undef SURELOAD_CHECK

std::span<const CheckType* const> AllChecks();

/// Calls `use` with each rule of one kind.
template <typename Kind, typename Use>
void ForEachRule(Use use) {
  for (const CheckType* type : AllChecks()) {
    if (const auto* rule = std::get_if<Kind>(&type->rule)) use(*rule);
  }
}

inline std::int64_t ColumnsOf(const Array& array) {
  return array.shape().empty() ? 1 : array.shape().back();
}

inline bool AnyContains(std::span<const Span> spans, long double value) {
  return std::ranges::any_of(
      spans, [&](const Span& span) { return value >= span.min && value <= span.max; });
}

/// Each bad value has one reason, so other rules leave NaN and infinity to `finite` where it looks.
inline bool MustBeFinite(const Check& check, std::int64_t column) {
  return check.finite && !AnyContains(check.finite_except, column);
}

/// For ElementRule::find. `offends` is given each scalar, and its column if `columns` is over 1.
template <typename Predicate>
void FindOffenders(const Array& array, std::int64_t columns, Predicate offends,
                   const OffenderVisitor& visit) {
  const std::size_t shift = IsComplex(array.dtype()) ? 1 : 0;
  const std::size_t period = static_cast<std::size_t>(columns) << shift;
  VisitScalar(array.dtype(), [&]<typename T>(T) {
    const std::span<const T> scalars = Scalars<const T>(array);
    for (std::size_t i = 0, at = 0; i < scalars.size(); ++i, at = at + 1 == period ? 0 : at + 1) {
      if (offends(Widen(scalars[i]), static_cast<std::int64_t>(at >> shift)))
        visit(i >> shift, Widen(scalars[i]));
    }
  });
}

}  // namespace sureload
