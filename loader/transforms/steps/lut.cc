#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "loader/transforms/step.h"
#include "values/elements.h"

namespace sureload {
namespace {

constexpr std::int64_t kWidestTable = 1 << 20;

// The result keeps the input's type if that holds the whole table, whichever values a sample has.
Result<Array> ApplyLut(const transform::Lut& step, const Array& array) {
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

class LutStep : public StepWith<ValueStep, transform::Lut> {
 public:
  using StepWith::StepWith;

  [[nodiscard]] SpecJson Describe() const override {
    nlohmann::json table;
    for (const auto& [from, to] : parameters().table) table[std::to_string(from)] = to;
    return table;
  }

  [[nodiscard]] std::string FindMistake() const override {
    const auto& table = parameters().table;
    const bool finite =
        std::ranges::all_of(table, [](const auto& entry) { return std::isfinite(entry.second); });
    const bool fine = !table.empty() && finite && table.begin()->first >= -kWidestTable &&
                      table.rbegin()->first <= kWidestTable;
    return fine ? "" : "needs finite values, for keys within a million of zero";
  }

  [[nodiscard]] Result<Array> Apply(const Array& array) const override {
    return ApplyLut(parameters(), array);
  }

  [[nodiscard]] bool ignores_layout() const override { return true; }
};

StepPointer ReadLutStep(const Node& value) {
  transform::Lut lut;
  if (!value.is_map()) {
    for (const double to : ReadNumbers(value)) lut.table.emplace(std::ssize(lut.table), to);
    return MakeStep<LutStep>(lut);
  }
  for (const auto& [key, entry] : value.Entries()) {
    const Span from = entry.SpanOf(key);
    if (from.max > kWidestTable || from.min < -kWidestTable)
      entry.Fail("the table's keys must be within a million of zero");
    entry.Charge(from.max - from.min);
    const double to = entry.Number();
    for (std::int64_t i = from.min; i <= from.max; ++i) lut.table[i] = to;
  }
  return MakeStep<LutStep>(lut);
}

}  // namespace

constexpr StepType kLutStep = {
    .name = "lut",
    .schema = R"({"description": "A table from integers to values.", "type": ["array",
        "object"]})",
    .read = ReadLutStep,
    .adopt = Adopt<LutStep>,
};

}  // namespace sureload
