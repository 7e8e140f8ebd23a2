#include <fmt/core.h>

#include "loader/pipeline/stages/join_parts.h"
#include "loader/pipeline/stages/stages.h"
#include "values/elements.h"

namespace sureload {
namespace {

// Where in the batch one of `parts` belongs, if that is known.
std::optional<Array> RoomFor(const std::optional<Array>& destination, Join join, std::size_t part,
                             std::size_t parts) {
  if (!destination || join != Join::kStack) return parts == 1 ? destination : std::nullopt;
  const std::size_t share = destination->size() / parts;
  return destination->View(destination->dtype(), {static_cast<std::int64_t>(share)},
                           part * share * SizeOf(destination->dtype()));
}

std::optional<FieldValue> TransformField(const Dataset& dataset, CheckedField& checked,
                                         const Sample& sample, FieldVerdict& verdict) {
  const Field& field = dataset.spec.fields[checked.index];
  const Chain& chain = dataset.plans[checked.index].chain;
  if (chain.empty()) return std::move(checked.joined);
  const Transformer transformer(field, chain, dataset.spec.limits, sample.key, checked.finite);
  for (std::size_t i = 0; i < checked.parts.size(); ++i) {
    Part& part = checked.parts[i];
    Result<Array> result = transformer.Apply(
        part.array, part.partial,
        RoomFor(sample.fields[checked.index].destination, field.join, i, checked.parts.size()));
    if (!result.ok()) {
      verdict.Report(result.fault(), part.file);
      return std::nullopt;
    }
    part = {part.file, std::move(result.value())};
  }
  return JoinParts(field, checked.index, checked.parts, verdict);
}

std::optional<Fault> FindUnbatchable(const Dataset& dataset, std::size_t index,
                                     const FieldValue& value) {
  if (auto fault = dataset.schema.CheckLayout(index, value.dtype, value.shape)) return fault;
  const Collate collate = dataset.CollateOf(index, value.dtype);
  if (value.shape.empty() && (collate == Collate::kConcat || collate == Collate::kPad)) {
    return Fault{Reason::kShape, "is a single number, which has no rows to concatenate or pad",
                 "at least one axis", "[]"};
  }
  const double padding = dataset.spec.fields[index].pad_value;
  if (collate != Collate::kPad || Holds(value.dtype, padding)) return std::nullopt;
  return Fault{Reason::kDtype, fmt::format("is {}, which cannot hold the pad_value {}",
                                           Name(value.dtype), padding)};
}

}  // namespace

void TransformStage(const Dataset& dataset, CheckedSample checked, Sample& sample,
                    std::span<FieldVerdict> verdicts) {
  for (CheckedField& field : checked.fields) {
    FieldVerdict& verdict = verdicts[field.index];
    std::optional<FieldValue> value = TransformField(dataset, field, sample, verdict);
    if (!value) continue;
    if (const auto fault = FindUnbatchable(dataset, field.index, *value)) {
      verdict.Report(*fault, std::nullopt);
    } else {
      sample.fields[field.index].value = std::move(value);
    }
  }
}

}  // namespace sureload
