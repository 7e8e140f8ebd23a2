#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "loader/checks/check_type.h"

namespace sureload {
namespace {

SpecJson DescribeValues(const Check& check) {
  return check.values.empty() ? SpecJson() : DescribeSpans(check.values);
}

void FindUnlisted(const Check& check, const Array& array, const OffenderVisitor& visit) {
  const auto offends = [&](long double value, std::int64_t /*column*/) {
    return std::isfinite(value) &&
           (value != std::floor(value) || !AnyContains(check.values, value));
  };
  FindOffenders(array, 1, offends, visit);
}

ElementRule::Wording WordValues(const Check& check, DType /*dtype*/, std::int64_t /*column*/) {
  std::vector<std::string> spans;
  for (const Span& span : check.values) spans.push_back(ToString(span));
  const std::string allowed = fmt::format("{}", fmt::join(spans, ", "));
  return {allowed, "not among " + allowed};
}

bool AllListed(const Check& check, const Array& array) { return AllInSpans(array, check.values); }

}  // namespace

constexpr CheckType kValuesCheck = {
    .key = "values",
    .schema = R"({"description": "The allowed integers and spans.", "$ref": "#/$defs/spans"})",
    .read = [](const Node& value, Check& check) { check.values = ReadSpans(value); },
    .describe = DescribeValues,
    .rule =
        ElementRule{
            .reason = Reason::kValues,
            .applies = [](const Check& check, DType) { return !check.values.empty(); },
            .find = FindUnlisted,
            .word = WordValues,
            .surely_passes = AllListed,
        },
};

}  // namespace sureload
