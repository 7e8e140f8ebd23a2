#include "loader/pipeline/stages/stages.h"

namespace sureload {

void CacheStage(const Dataset& dataset, CheckedSample& checked, Sample& sample) {
  for (CheckedField& checked_field : checked.fields) {
    const Field& field = dataset.spec.fields[checked_field.index];
    const FieldPlan& plan = dataset.plans[checked_field.index];
    for (Part& part : checked_field.parts) {
      CachedPart* cached = part.file ? sample.CachedOf(checked_field.index, *part.file) : nullptr;
      if (cached == nullptr || cached->use != CacheUse::kFill || !cached->entry) continue;
      CacheEntry& entry = *cached->entry;
      // How an empty list is shaped depends on other files.
      entry.checked = part.checked && entry.array.size() > 0;
      if (!entry.checked || plan.leading_steps == 0) continue;
      // Unlike the field's `finite`, this does not depend on its other files.
      const bool finite = field.check.finite && field.check.finite_except.empty();
      const Transformer transformer(field, plan.chain, dataset.spec.limits, sample.key, finite);
      const auto advanced = transformer.ApplyLeading(part.array, part.partial, plan.leading_steps);
      if (!advanced) {
        // The transform stage reports the fault, if it is one.
        cached->entry.reset();
      } else if (advanced->steps > 0) {
        entry.steps = advanced->steps;
        part.array = entry.array = advanced->array;
        part.partial.reset();
        part.progress = {entry.decoded, entry.steps};
      }
    }
  }
}

}  // namespace sureload
