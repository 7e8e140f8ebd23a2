#include <fmt/core.h>

#include "loader/pipeline/collate.h"
#include "loader/pipeline/stages/join_parts.h"
#include "loader/pipeline/stages/stages.h"
#include "loader/pipeline/varying_rows.h"
#include "values/elements.h"

namespace sureload {
namespace {

// Where in the batch one of `count` equal shares of `destination` belongs, if that is known.
std::optional<Array> ShareOf(const std::optional<Array>& destination, std::size_t share,
                             std::size_t count) {
  if (!destination || count == 1) return destination;
  const std::size_t size = destination->size() / count;
  return destination->View(destination->dtype(), {static_cast<std::int64_t>(size)},
                           share * size * SizeOf(destination->dtype()));
}

std::optional<FieldValue> TransformView(const Dataset& dataset, const CheckedField& checked,
                                        std::uint64_t key, const std::optional<Array>& destination,
                                        FieldVerdict& verdict) {
  const Field& field = dataset.spec.fields[checked.index];
  const Transformer transformer(field, dataset.plans[checked.index].chain, dataset.spec.limits, key,
                                checked.finite);
  const bool has_room = field.join == Join::kStack || checked.parts.size() == 1;
  std::vector<Part> parts;
  for (const Part& part : checked.parts) {
    Result<Array> result = transformer.Apply(
        part.array, part.partial, part.motion,
        has_room ? ShareOf(destination, parts.size(), checked.parts.size()) : std::nullopt,
        part.progress);
    if (!result.ok()) {
      verdict.Report(result.fault(), part.file);
      return std::nullopt;
    }
    parts.push_back({part.file, std::move(result.value())});
  }
  return JoinParts(field, checked.index, parts, verdict);
}

std::optional<FieldValue> TransformField(const Dataset& dataset, CheckedField& checked,
                                         const Sample& sample, FieldVerdict& verdict) {
  if (!dataset.plans[checked.index].reshaped) return std::move(checked.joined);

  const std::optional<Array>& destination = sample.fields[checked.index].destination;
  const std::optional<std::int64_t>& views = dataset.spec.fields[checked.index].views;
  if (!views) return TransformView(dataset, checked, sample.key, destination, verdict);
  std::optional<FieldValue> all;
  for (std::int64_t view = 0; view < *views; ++view) {
    auto value = TransformView(dataset, checked, ViewKey(sample.key, view),
                               ShareOf(destination, view, *views), verdict);
    if (!value) return std::nullopt;
    if (!all) all = FieldValue{value->dtype, value->shape};
    if (auto fault =
            CompareLayout({all->dtype, all->shape}, value->dtype, value->shape, "its first view")) {
      verdict.Report(*fault, std::nullopt);
      return std::nullopt;
    }
    std::ranges::move(value->parts, std::back_inserter(all->parts));
  }
  all->shape.insert(all->shape.begin(), *views);
  return all;
}

}  // namespace

void TransformStage(const Dataset& dataset, CheckedSample checked, Sample& sample,
                    std::span<FieldVerdict> verdicts) {
  for (CheckedField& field : checked.fields) {
    FieldVerdict& verdict = verdicts[field.index];
    std::optional<FieldValue> value = TransformField(dataset, field, sample, verdict);
    if (!value) continue;
    if (const auto fault = dataset.map ? std::nullopt
                                       : FindUnbatchable(dataset.spec.fields[field.index],
                                                         dataset.schema, field.index, *value)) {
      if (const auto stop = FindVaryingRows(dataset.spec.fields[field.index], dataset.policy,
                                            dataset.schema.layout(field.index), *value)) {
        verdict.Record(*stop, std::nullopt, Action::kFail);
      } else {
        verdict.Report(*fault, std::nullopt);
      }
    } else {
      sample.fields[field.index].value = std::move(value);
    }
  }
}

}  // namespace sureload
