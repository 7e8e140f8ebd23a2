#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "loader/checks/check_type.h"

namespace sureload {
namespace {

SpecJson DescribeDtype(const Check& check) {
  return check.dtype ? SpecJson(Name(*check.dtype)) : SpecJson();
}

std::optional<Fault> JudgeDtype(const Check& check, DType dtype, const Shape& /*shape*/) {
  if (check.dtype == dtype) return std::nullopt;
  return Fault{Reason::kDtype, fmt::format("is {}, not {}", Name(dtype), Name(*check.dtype)),
               std::string(Name(*check.dtype)), std::string(Name(dtype))};
}

}  // namespace

constexpr CheckType kDtypeCheck = {
    .key = "dtype",
    .schema = R"({"$ref": "#/$defs/dtype"})",
    .read = [](const Node& value, Check& check) { check.dtype = value.Choice<DType>(); },
    .describe = DescribeDtype,
    .rule = FormRule{[](const Check& check) { return check.dtype.has_value(); }, JudgeDtype},
};

}  // namespace sureload
