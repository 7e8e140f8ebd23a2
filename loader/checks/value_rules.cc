#include "loader/checks/value_rules.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "loader/checks/check_type.h"
#include "values/text.h"

namespace sureload {
namespace {

// Calls `use` with each element rule that looks at arrays of this type.
template <typename Use>
void ForEachElementRule(const Check& check, DType dtype, Use use) {
  ForEachRule<ElementRule>([&](const ElementRule& rule) {
    if (rule.applies(check, dtype)) use(rule);
  });
}

// One scan for all the rules that bounds can express.
bool WithinAllBounds(const Check& check, const Array& array) {
  bool any = false;
  bool by_column = false;
  ForEachElementRule(check, array.dtype(), [&](const ElementRule& rule) {
    any |= rule.narrow != nullptr;
    by_column |= rule.by_column != nullptr && rule.by_column(check);
  });
  if (!any) return true;
  const std::int64_t width = by_column ? ColumnsOf(array) : 1;
  const std::int64_t scalars = IsComplex(array.dtype()) ? 2 : 1;
  std::vector<Bounds> columns(width * scalars);
  ForEachElementRule(check, array.dtype(), [&](const ElementRule& rule) {
    for (std::int64_t i = 0; rule.narrow != nullptr && i < std::ssize(columns); ++i)
      rule.narrow(check, array.dtype(), i / scalars, columns[i]);
  });
  return AllWithin(array, columns);
}

std::optional<Fault> DescribeOffenders(const ElementRule& rule, const Check& check,
                                       const Array& array) {
  const Reason reason = rule.reason;
  std::size_t count = 0;
  std::size_t first = 0;
  long double value = 0;
  rule.find(check, array, [&](std::size_t index, long double offender) {
    if (count++ > 0) return;
    first = index;
    value = offender;
  });
  if (count == 0) return std::nullopt;
  const std::string found = array.dtype() == DType::kFloat32
                                ? fmt::format("{}", static_cast<float>(value))
                                : fmt::format("{}", static_cast<double>(value));
  Shape index = array.shape();
  auto rest = static_cast<std::int64_t>(first);
  for (auto axis = index.rbegin(); axis != index.rend(); ++axis)
    *axis = std::exchange(rest, rest / *axis) % *axis;
  const auto [expected, complaint] =
      rule.word(check, array.dtype(), index.empty() ? 0 : index.back());
  if (index.empty())
    return Fault{reason, fmt::format("the value {} is {}", found, complaint), expected, found};
  const std::string place =
      index.size() == 2 ? fmt::format("row {}, column {}", index[0], index[1]) : ToString(index);
  return Fault{reason,
               fmt::format("{} of {} {} {}; the first is {} at {}", Count(count),
                           Count(static_cast<std::int64_t>(array.size()), "value"),
                           count == 1 ? "is" : "are", complaint, found, place),
               expected, found, index[0]};
}

void ForEachOffender(const Check& check, const Array& array, Reason reason,
                     const OffenderVisitor& visit) {
  ForEachElementRule(check, array.dtype(), [&](const ElementRule& rule) {
    if (rule.reason == reason && array.size() > 0) rule.find(check, array, visit);
  });
}

}  // namespace

bool ChecksValues(const Check& check, DType dtype) {
  bool any = false;
  const auto ask = [&](const auto& rule) { any |= rule.applies(check, dtype); };
  ForEachRule<ElementRule>(ask);
  ForEachRule<ArrayRule>(ask);
  return any;
}

bool IsAboutElements(Reason reason) {
  bool any = false;
  ForEachRule<ElementRule>([&](const ElementRule& rule) { any |= rule.reason == reason; });
  return any;
}

std::vector<Fault> CheckValues(const Check& check, const Array& array) {
  if (!ChecksValues(check, array.dtype())) return {};
  if (array.dtype() == DType::kText)
    return {{Reason::kDtype, "is text, but its checks are about numbers", "numbers", "text"}};
  std::vector<Fault> faults;
  const auto note = [&](std::optional<Fault> fault) {
    if (fault) faults.push_back(std::move(*fault));
  };
  ForEachElementRule(check, array.dtype(), [&](const ElementRule& rule) {
    if (rule.find_misfit != nullptr) note(rule.find_misfit(check, array));
  });
  if (!faults.empty()) return faults;
  if (array.size() > 0) {
    const bool within = WithinAllBounds(check, array);
    ForEachElementRule(check, array.dtype(), [&](const ElementRule& rule) {
      const bool passes = (rule.narrow != nullptr && within) ||
                          (rule.surely_passes != nullptr && rule.surely_passes(check, array));
      if (!passes) note(DescribeOffenders(rule, check, array));
    });
  }
  ForEachRule<ArrayRule>([&](const ArrayRule& rule) {
    if (rule.applies(check, array.dtype())) note(rule.judge(check, array));
  });
  return faults;
}

RowList RowsWithout(const Check& check, const Array& array, Reason reason) {
  const std::size_t row_size = array.size() / array.shape()[0];
  std::vector<bool> dropped(array.shape()[0]);
  ForEachOffender(check, array, reason,
                  [&](std::size_t index, long double) { dropped[index / row_size] = true; });
  RowList rows;
  for (std::int64_t row = 0; row < std::ssize(dropped); ++row) {
    if (!dropped[row]) rows.push_back(row);
  }
  return rows;
}

Array FillValues(const Check& check, const Array& array, Reason reason, double value) {
  Array filled = CopyOf(array);
  const Array one(array.dtype(), {});
  Fill(one, value);
  ForEachOffender(check, array, reason, [&](std::size_t index, long double) {
    std::ranges::copy(one.bytes(), filled.bytes().data() + index * one.bytes().size());
  });
  return filled;
}

}  // namespace sureload
