#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "loader/transforms/step_values.h"
#include "values/elements.h"

namespace sureload {
namespace {

constexpr std::int64_t kWidestTable = 1 << 20;

using LookupTable = std::map<std::int64_t, double>;

// The result keeps the input's type if that holds the whole table, whichever values a sample has.
Result<Array> ApplyLut(const LookupTable& entries, const Array& array) {
  if (!IsInteger(array.dtype()))
    return Fault{Reason::kDtype, fmt::format("is {}, but lut needs integers", Name(array.dtype()))};
  const auto holds = [&](DType dtype) {
    return std::ranges::all_of(entries,
                               [&](const auto& entry) { return Holds(dtype, entry.second); });
  };
  const DType dtype = holds(array.dtype())
                          ? array.dtype()
                          : (holds(DType::kInt64) ? DType::kInt64 : DType::kFloat32);
  const std::int64_t low = entries.begin()->first;
  const std::int64_t high = entries.rbegin()->first;
  std::vector<double> table(high - low + 1, NAN);
  for (const auto& [from, to] : entries) table[from - low] = to;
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

class LutStep : public ValueStep {
 public:
  explicit LutStep(LookupTable table) : table_(std::move(table)) {}

  [[nodiscard]] Result<Array> Apply(const Array& array) const override {
    return ApplyLut(table_, array);
  }

  [[nodiscard]] bool Refuses(double value) const override {
    return std::ranges::none_of(
        table_, [&](const auto& entry) { return static_cast<double>(entry.first) == value; });
  }

  [[nodiscard]] bool ignores_layout() const override { return true; }

 private:
  LookupTable table_;
};

StepPointer ReadLutStep(const Node& value) {
  LookupTable table;
  if (value.is_map()) {
    for (const auto& [key, entry] : value.Entries()) {
      const Span from = entry.SpanOf(key);
      if (from.max > kWidestTable || from.min < -kWidestTable)
        entry.Fail("the table's keys must be within a million of zero");
      entry.Charge(from.max - from.min);
      const double to = ReadFinite(entry);
      for (std::int64_t i = from.min; i <= from.max; ++i) table[i] = to;
    }
  } else {
    for (const Node& item : value.Items()) table.emplace(std::ssize(table), ReadFinite(item));
  }
  if (table.empty()) value.Fail("needs a table, as in {lut: {0: 0, 255: 1}}");
  return std::make_shared<LutStep>(std::move(table));
}

}  // namespace

constexpr StepType kLutStep = {
    .name = "lut",
    .schema = R"({"description": "A table from integers to values.", "type": ["array",
        "object"]})",
    .read = ReadLutStep,
};

}  // namespace sureload
