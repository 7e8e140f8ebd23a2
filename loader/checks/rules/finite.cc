#include <cmath>
#include <nlohmann/json.hpp>

#include "loader/checks/check_type.h"

namespace sureload {
namespace {

void ReadFinite(const Node& value, Check& check) {
  if (value.is_map()) {
    value.Read(
        {{"except", [&](const Node& columns) { check.finite_except = ReadSpans(columns); }}});
  } else {
    check.finite = value.Bool();
  }
}

SpecJson DescribeFinite(const Check& check) {
  if (check.finite_except.empty()) return check.finite;
  return {{"except", DescribeSpans(check.finite_except)}};
}

void ValidateFinite(const Check& check, const Scope& scope) {
  for (const Span& columns : check.finite_except)
    scope.Require(columns.min >= 0, "finite", "columns count from 0");
}

void FindNonFinite(const Check& check, const Array& array, const OffenderVisitor& visit) {
  const auto offends = [&](auto value, std::int64_t column) {
    return !std::isfinite(value) && MustBeFinite(check, column);
  };
  FindOffenders(array, ColumnsOf(array), offends, visit);
}

void NarrowToFinite(const Check& check, DType dtype, std::int64_t column, Bounds& bounds) {
  if (!MustBeFinite(check, column)) return;
  // The scan widens 16-bit floats.
  const double largest = LargestFinite(SizeOf(dtype) == 2 ? DType::kFloat32 : dtype);
  bounds.Narrow(-largest, largest);
  bounds.nan_allowed = false;
}

}  // namespace

constexpr CheckType kFiniteCheck = {
    .key = "finite",
    .schema = R"({"description": "On by default for floats.", "anyOf": [{"type": "boolean"},
        {"description": "Columns that may hold NaN.", "type": "object", "additionalProperties":
        false, "properties": {"except": {"description": "The columns.", "$ref":
        "#/$defs/spans"}}}]})",
    .read = ReadFinite,
    .describe = DescribeFinite,
    .validate = ValidateFinite,
    .rule = ElementRule{
        .reason = Reason::kNonFinite,
        .applies = [](const Check& check, DType dtype) { return check.finite && IsFloat(dtype); },
        .find = FindNonFinite,
        .word = [](const Check&, DType,
                   std::int64_t) { return ElementRule::Wording{"finite values", "not finite"}; },
        .narrow = NarrowToFinite,
        .by_column = [](const Check& check) { return !check.finite_except.empty(); },
    },
};

}  // namespace sureload
