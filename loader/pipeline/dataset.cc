#include "loader/pipeline/dataset.h"

#include "loader/io/extension_case.h"
#include "loader/spec/validate.h"
#include "loader/values/elements.h"

namespace sureload {
namespace {

Spec Validated(Spec spec) {
  Validate(spec);
  return spec;
}

std::shared_ptr<FileSystem> StorageFor(const Spec& spec, const DatasetOptions& options) {
  auto storage = options.file_system ? options.file_system : LocalFileSystem();
  // Without a table, the listing shows how each name is spelt.
  return options.rows || !spec.samples.empty() ? WithEitherExtensionCase(std::move(storage))
                                               : storage;
}

}  // namespace

Dataset::Dataset(Spec spec_in, DatasetOptions options)
    : spec(Validated(std::move(spec_in))),
      file_system(StorageFor(spec, options)),
      ignore_checksums(options.ignore_checksums),
      any_file(options.any_file),
      measure(options.measure),
      own_rows(options.rows.has_value()),
      own_file_system(options.file_system != nullptr),
      manifest(spec.manifest.empty() ? std::nullopt : std::optional(Manifest::Read(spec.manifest))),
      index(spec, file_system,
            {manifest ? &*manifest : nullptr, options.scan || !manifest, options.gone,
             options.excluded},
            std::move(options.rows)),
      usual(spec.fields.size()) {
  for (const Field& field : spec.fields) schema.Add(field.name, field.check);
}

std::optional<ManifestEntry> Dataset::Expected(const std::string& path) const {
  if (!manifest || ignore_checksums) return std::nullopt;
  if (auto entry = manifest->Find(path); entry || index.found_by_listing()) return entry;
  for (const std::string& other : OtherSpellings(path)) {
    if (auto entry = manifest->Find(other)) return entry;
  }
  return std::nullopt;
}

Collate Dataset::CollateOf(std::size_t field, DType dtype) const {
  return spec.fields[field].collate.value_or(IsText(dtype) ? Collate::kList : Collate::kStack);
}

}  // namespace sureload
