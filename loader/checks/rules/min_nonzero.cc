#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "loader/checks/check_type.h"

namespace sureload {
namespace {

SpecJson DescribeMinNonzero(const Check& check) {
  return check.min_nonzero > 0 ? SpecJson(check.min_nonzero) : SpecJson();
}

void ValidateMinNonzero(const Check& check, const Scope& scope) {
  scope.Require(check.min_nonzero >= 0 && check.min_nonzero <= 1, "min_nonzero",
                "must be a fraction from 0 to 1");
}

std::optional<Fault> FindSparse(const Check& check, const Array& array) {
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

constexpr CheckType kMinNonzeroCheck = {
    .key = "min_nonzero",
    .schema = R"({"description": "The least share of non-zero values.", "type": "number",
        "minimum": 0, "maximum": 1})",
    .read = [](const Node& value, Check& check) { check.min_nonzero = value.Number(); },
    .describe = DescribeMinNonzero,
    .validate = ValidateMinNonzero,
    .rule =
        ArrayRule{
            .applies = [](const Check& check, DType) { return check.min_nonzero > 0; },
            .judge = FindSparse,
        },
};

}  // namespace sureload
