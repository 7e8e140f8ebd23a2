#include "loader/pipeline/dataset.h"

#include "loader/spec/validate.h"
#include "loader/values/elements.h"

namespace sureload {
namespace {

Spec Validated(Spec spec) {
  Validate(spec);
  return spec;
}

}  // namespace

Dataset::Dataset(Spec spec_in, DatasetOptions options)
    : spec(Validated(std::move(spec_in))),
      file_system(options.file_system ? options.file_system : LocalFileSystem()),
      ignore_checksums(options.ignore_checksums),
      any_file(options.any_file),
      measure(options.measure),
      own_rows(options.rows.has_value()),
      own_file_system(options.file_system != nullptr),
      manifest(spec.manifest.empty() ? std::nullopt : std::optional(Manifest::Read(spec.manifest))),
      index(spec, *file_system,
            {manifest ? &*manifest : nullptr, options.scan || !manifest, options.gone,
             options.excluded},
            std::move(options.rows)),
      usual(spec.fields.size()) {
  for (const Field& field : spec.fields) schema.Add(field.name, field.check);
}

Collate Dataset::CollateOf(std::size_t field, DType dtype) const {
  return spec.fields[field].collate.value_or(IsText(dtype) ? Collate::kList : Collate::kStack);
}

}  // namespace sureload
