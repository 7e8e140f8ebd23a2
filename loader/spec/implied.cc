#include "loader/spec/implied.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include "loader/spec/roles.h"
#include "values/elements.h"

namespace sureload {
namespace {

void LinkCocoColumns(Spec& spec) {
  const auto boxes = std::ranges::find_if(spec.fields, [&](const Field& field) {
    return IsCocoColumn(spec, field, "{boxes}") && field.role != Role::kNone &&
           field.rows_of.empty();
  });
  if (boxes == spec.fields.end()) return;
  if (const Augmentation augmentation(spec); !boxes->role && augmentation.in_2d)
    boxes->role = Role::kBoxes;
  for (Field& field : spec.fields) {
    const bool follows =
        IsCocoColumn(spec, field, "{labels}") || IsCocoColumn(spec, field, "{iscrowd}");
    if (follows && !field.role && field.rows_of.empty()) field.rows_of = boxes->name;
  }
}

// What its steps make of the background, so that padding looks as what lies outside it does.
double PaddingOfMask(const Field& field) {
  const auto background =
      FromNumbers(std::array<long double, 1>{field.background}, DType::kInt64, {1, 1});
  if (!background.ok()) return field.background;
  Array value = background.value();
  for (const Link& link : ChainOf(field)) {
    const ValueStep* step = link.step->by_value();
    if (step == nullptr || !step->ignores_layout()) continue;
    if (Result<Array> next = step->Apply(value); next.ok()) value = next.value();
  }
  const Result<Array> number = Convert(value, DType::kFloat64);
  return number.ok() ? number.value().values<double>()[0] : field.background;
}

}  // namespace

void AddImpliedKeys(Spec& spec) {
  if (spec.origin.logged) return;
  if (!spec.require_manifest && !std::filesystem::exists(spec.manifest)) spec.manifest.clear();
  LinkCocoColumns(spec);
  for (Field& field : spec.fields) {
    if (field.collate == Collate::kPad && !field.pad_value)
      field.pad_value = HoldsLabels(field) ? PaddingOfMask(field) : 0;
  }
}

}  // namespace sureload
