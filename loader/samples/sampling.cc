#include "loader/samples/sampling.h"

#include <fmt/core.h>

#include <cmath>
#include <numeric>
#include <unordered_map>

#include "loader/samples/source.h"
#include "loader/spec/validate.h"
#include "values/hash.h"

namespace sureload {
namespace {

// One of SamplingPatterns. A row without its value is a mistake in the spec or the table, since the
// order must be known before any sample can be rejected.
class SamplingColumn {
 public:
  SamplingColumn(const Spec& spec, const std::string& key, DType dtype, const Table& table)
      : spec_(spec),
        key_(key),
        field_{.name = key, .value = SamplingPatterns(spec).at(key), .dtype = dtype},
        source_(spec, field_, table, {}, key) {}

  Array operator[](std::uint32_t row) const {
    Result<Array> value = source_.Value(row);
    if (!value.ok()) FailAt(spec_.origin, key_, value.fault().message);
    return std::move(value.value());
  }

 private:
  const Spec& spec_;
  std::string key_;
  Field field_;
  Source source_;
};

std::vector<double> BalancedWeights(const Spec& spec, const Table& table,
                                    const std::vector<std::uint32_t>& rows) {
  const SamplingColumn classes(spec, "weights.balance", DType::kText, table);
  std::unordered_map<std::string, std::int64_t> sizes;
  std::vector<const std::int64_t*> size_of;
  for (const std::uint32_t row : rows)
    size_of.push_back(&++sizes[std::string(classes[row].text())]);
  std::vector<double> weights;
  for (const std::int64_t* size : size_of) weights.push_back(1 / static_cast<double>(*size));
  return weights;
}

std::vector<double> ListedWeights(const Spec& spec, const Table& table,
                                  const std::vector<std::uint32_t>& rows) {
  const SamplingColumn column(spec, "weights", DType::kFloat64, table);
  std::vector<double> weights;
  for (const std::uint32_t row : rows) {
    const Array cell = column[row];
    const double weight = weights.emplace_back(cell.size() == 1 ? cell.values<double>()[0] : NAN);
    if (weight >= 0 && std::isfinite(weight)) continue;
    FailAt(spec.origin, "weights",
           fmt::format("{} has the weight {}; each must be one finite number, 0 or more",
                       table.source.empty() ? "a file's name" : table.Where(row), weight));
  }
  return weights;
}

}  // namespace

void ApplySplit(const Spec& spec, const Table& table,
                const std::function<std::string(std::uint32_t)>& name_of,
                std::vector<std::uint32_t>& rows) {
  if (!spec.split) return;
  std::optional<SamplingColumn> by;
  if (!spec.split->by.empty()) by.emplace(spec, "split.by", DType::kText, table);
  std::erase_if(rows, [&](std::uint32_t row) {
    const double place =
        static_cast<double>((by ? Hash((*by)[row].text()) : Hash(name_of(row))) >> 11) * 0x1p-53;
    return place < spec.split->from || place >= spec.split->to;
  });
  if (rows.empty())
    FailAt(spec.origin, "split",
           "no sample falls into this part; widen it, or split `by` something with more values");
}

std::shared_ptr<Flat<double>> SumWeights(const Spec& spec, const Table& table,
                                         const std::vector<std::uint32_t>& rows) {
  if (spec.weights.value.empty() && spec.weights.balance.empty()) return nullptr;
  std::vector<double> sums =
      (spec.weights.value.empty() ? BalancedWeights : ListedWeights)(spec, table, rows);
  std::partial_sum(sums.begin(), sums.end(), sums.begin());
  if (!std::isnormal(sums.back()))
    FailAt(spec.origin, "weights",
           fmt::format("add up to {}, so no sample can be drawn", sums.back()));
  return std::make_shared<Flat<double>>(std::move(sums));
}

}  // namespace sureload
