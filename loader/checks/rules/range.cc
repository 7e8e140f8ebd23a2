#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "loader/checks/check_type.h"

namespace sureload {
namespace {

Range ReadRange(const Node& node) {
  const std::vector<Node> ends = node.Items();
  if (!node.is_list() || ends.size() != 2) node.Fail("expected [min, max]");
  Range range;
  if (!ends[0].is_null()) range.min = ends[0].Number();
  if (!ends[1].is_null()) range.max = ends[1].Number();
  return range;
}

std::vector<Range> ReadRanges(const Node& node) {
  if (!node.is_map()) return {ReadRange(node)};
  std::vector<Range> ranges;
  for (const auto& [columns, value] : node.Entries()) {
    ranges.push_back(ReadRange(value));
    if (columns != "*") ranges.back().columns = value.SpanOf(columns);
  }
  return ranges;
}

SpecJson DescribeRanges(const Check& check) {
  SpecJson json;
  for (const Range& range : check.range) {
    json[range.columns ? ToString(*range.columns) : "*"] =
        SpecJson::array({DescribeNumber(range.min), DescribeNumber(range.max)});
  }
  return json;
}

void ValidateRanges(const Check& check, const Scope& scope) {
  for (const Range& range : check.range) {
    scope.Require(range.min <= range.max, "range",
                  fmt::format("[{}, {}] is empty; write [min, max]", range.min, range.max));
    scope.Require(!range.columns || range.columns->min >= 0, "range", "columns count from 0");
  }
}

bool RangesNameColumns(const Check& check) {
  return std::ranges::any_of(check.range,
                             [](const Range& range) { return range.columns.has_value(); });
}

// A bound as the array's type would hold it, so that a float32 0.1 is within [0, 0.1].
long double AsStored(DType dtype, double bound) {
  if (!IsFloat(dtype) || !Holds(dtype, bound)) return bound;
  return VisitScalar(dtype, [&]<typename T>(T) -> long double { return Widen(Narrow<T>(bound)); });
}

void NarrowToRanges(const Check& check, DType dtype, std::int64_t column, Bounds& bounds) {
  for (const Range& range : check.range) {
    if (!range.columns || AnyContains({&*range.columns, 1}, column))
      bounds.Narrow(AsStored(dtype, range.min), AsStored(dtype, range.max));
  }
}

void FindOutOfRange(const Check& check, const Array& array, const OffenderVisitor& visit) {
  const bool by_column = RangesNameColumns(check) || !check.finite_except.empty();
  std::vector<Bounds> columns(by_column ? ColumnsOf(array) : 1);
  for (std::int64_t column = 0; column < std::ssize(columns); ++column)
    NarrowToRanges(check, array.dtype(), column, columns[column]);
  // Where infinity is allowed, a range still applies to it.
  const auto offends = [&](long double value, std::int64_t column) {
    return (value < columns[column].min || value > columns[column].max) &&
           !(std::isinf(value) && MustBeFinite(check, column));
  };
  FindOffenders(array, std::ssize(columns), offends, visit);
}

ElementRule::Wording WordRange(const Check& check, DType dtype, std::int64_t column) {
  Bounds bounds;
  NarrowToRanges(check, dtype, column, bounds);
  const std::string range = fmt::format("[{:.7g}, {:.7g}]", static_cast<double>(bounds.min),
                                        static_cast<double>(bounds.max));
  const bool by_column = RangesNameColumns(check) || !check.finite_except.empty();
  return {range, (by_column ? "outside a column's range, here " : "outside ") + range};
}

// A rule for a column that is not there would otherwise pass unnoticed.
std::optional<Fault> FindMissingColumn(const Check& check, const Array& array) {
  const std::int64_t width = ColumnsOf(array);
  for (const Range& range : check.range) {
    if (!range.columns || array.size() == 0) continue;
    const std::int64_t last =
        range.columns->max == Span{}.max ? range.columns->min : range.columns->max;
    if (last < width) continue;
    return Fault{Reason::kShape,
                 fmt::format("has {}, but `range` names column {}", Count(width, "column"), last),
                 fmt::format("at least {} columns", last + 1), ToString(array.shape())};
  }
  return std::nullopt;
}

}  // namespace

constexpr CheckType kRangeCheck = {
    .key = "range",
    .schema = R"({"description": "[min, max], or a map from columns to that.", "anyOf":
        [{"$ref": "#/$defs/range"}, {"type": "object", "additionalProperties": {"$ref":
        "#/$defs/range"}}]})",
    .read = [](const Node& value, Check& check) { check.range = ReadRanges(value); },
    .describe = DescribeRanges,
    .validate = ValidateRanges,
    .rule =
        ElementRule{
            .reason = Reason::kRange,
            .applies = [](const Check& check, DType) { return !check.range.empty(); },
            .find = FindOutOfRange,
            .word = WordRange,
            .narrow = NarrowToRanges,
            .by_column = RangesNameColumns,
            .find_misfit = FindMissingColumn,
        },
};

}  // namespace sureload
