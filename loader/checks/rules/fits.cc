#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "loader/checks/check_type.h"

namespace sureload {
namespace {

SpecJson DescribeFits(const Check& check) {
  return check.fits ? SpecJson(Name(*check.fits)) : SpecJson();
}

void ValidateFits(const Check& check, const Scope& scope) {
  scope.Require(!check.fits || check.fits == DType::kFloat16 || check.fits == DType::kBfloat16,
                "fits", "must be float16 or bfloat16");
}

void FindTooLarge(const Check& check, const Array& array, const OffenderVisitor& visit) {
  const auto offends = [largest = LargestFinite(check.fits.value())](long double value,
                                                                     std::int64_t /*column*/) {
    return std::isfinite(value) && std::fabs(value) > largest;
  };
  FindOffenders(array, 1, offends, visit);
}

ElementRule::Wording WordFits(const Check& check, DType /*dtype*/, std::int64_t /*column*/) {
  const std::string_view type = Name(check.fits.value());
  return {fmt::format("values that fit {}", type), fmt::format("too large for {}", type)};
}

void NarrowToFit(const Check& check, DType /*dtype*/, std::int64_t /*column*/, Bounds& bounds) {
  const double largest = LargestFinite(check.fits.value());
  bounds.Narrow(-largest, largest);
}

}  // namespace

constexpr CheckType kFitsCheck = {
    .key = "fits",
    .schema = R"({"description": "Every value survives that cast.", "enum": ["float16",
        "bfloat16"]})",
    .read = [](const Node& value, Check& check) { check.fits = value.Choice<DType>(); },
    .describe = DescribeFits,
    .validate = ValidateFits,
    .rule =
        ElementRule{
            .reason = Reason::kOverflow,
            .applies = [](const Check& check, DType) { return check.fits.has_value(); },
            .find = FindTooLarge,
            .word = WordFits,
            .narrow = NarrowToFit,
        },
};

}  // namespace sureload
