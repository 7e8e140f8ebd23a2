#include "loader/pipeline/dataset.h"

#include <string>

#include "loader/io/extension_case.h"
#include "loader/policy/decide.h"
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
      ignore_checksums(options.ignore_checksums),
      any_file(options.any_file),
      measure(options.measure),
      own_rows(options.rows.has_value()),
      own_file_system(options.file_system != nullptr),
      manifest(spec.manifest.empty() ? nullptr
                                     : std::make_shared<Manifest>(Manifest::Read(spec.manifest))),
      storage(spec, {options.file_system, manifest, options.scan, options.may_stream,
                     own_rows || !spec.samples.empty()}),
      index(spec, storage.file_system,
            {storage.listed.get(), !storage.listed || (options.scan && storage.can_list),
             options.gone, options.excluded},
            std::move(options.rows)),
      memory(manifest || options.scan ? nullptr : std::make_shared<ReadMemory>(index.size())),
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

std::vector<std::string> Dataset::Notes() const {
  std::vector<std::string> notes = storage.notes;
  notes.insert(notes.end(), index.notes().begin(), index.notes().end());
  return notes;
}

void Dataset::Locate(Finding& finding) const {
  const auto place = storage.shards ? storage.shards->Find(finding.path) : std::nullopt;
  if (!place) return;
  finding.shard = place->shard;
  finding.offset = place->offset;
}

std::vector<Finding> Dataset::ShardFindings() const {
  std::vector<Finding> findings =
      storage.shards ? storage.shards->index().findings : std::vector<Finding>();
  for (Finding& finding : findings) {
    // What is lost has no slots for substitutes to take.
    if (finding.event == Event::kRejected)
      finding.action = Decide(spec.policy, "", finding.fault.reason,
                              {.keep = finding.fault.reason == Reason::kSuspect})
                           .action;
    if (finding.action == Action::kReplace) finding.action = Action::kSkip;
    if (finding.action == Action::kKeep) finding.event = Event::kKept;
  }
  return findings;
}

Collate Dataset::CollateOf(std::size_t field, DType dtype) const {
  return spec.fields[field].collate.value_or(IsText(dtype) ? Collate::kList : Collate::kStack);
}

}  // namespace sureload
