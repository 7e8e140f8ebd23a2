#include "loader/pipeline/dataset.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>
#include <string>

#include "codecs/any_file.h"
#include "codecs/field_options.h"
#include "loader/io/extension_case.h"
#include "loader/log/wording.h"
#include "loader/policy/decide.h"
#include "loader/spec/implied.h"
#include "loader/spec/own_moves.h"
#include "loader/spec/validate.h"
#include "sureload/errors.h"
#include "values/elements.h"
#include "values/text.h"

namespace sureload {
namespace {

std::shared_ptr<const Spec> Validated(Spec spec) {
  Validate(spec);
  AddImpliedKeys(spec);
  Validate(spec);
  return std::make_shared<const Spec>(std::move(spec));
}

std::string_view WhyNeverCached(const Field& field, const FieldPlan& plan) {
  if (field.codec) return "nothing says when its own codec changes";
  if (field.reduce && plan.leading_steps == 0)
    return "with `reduce`, the draws decide what is decoded; remove that, or resize first";
  return {};
}

bool MayWeighExif(const Field& photo) {
  return !photo.exif && photo.format == Format::kAuto && photo.role != Role::kNone &&
         !HoldsRows(photo);
}

bool HasLabelsOnPhotos(const Spec& spec) {
  return std::ranges::any_of(spec.fields, [&](const Field& field) {
    return HoldsLabels(field) || field.role == Role::kBoxes || field.role == Role::kKeypoints ||
           IsCocoColumn(spec, field, "{boxes}");
  });
}

// A manifest spares the listing only where the spec says so, or the storage has none.
bool ListsStorage(const Spec& spec, const Storage& storage, bool audit) {
  return !storage.listed ||
         (storage.can_list &&
          (audit || (spec.listing != ListingRule::kManifest && !storage.indexed_shards)));
}

std::vector<FieldPlan> PlanFields(const Spec& spec, const Augmentation& augmentation,
                                  bool any_file) {
  if (any_file) {
    return {{.decoding = Decoding(spec.fields.at(0)),
             .decode = DecodeAnyFile,
             .takes_every_array = true}};
  }
  std::set<std::string_view> followed;
  for (const Field& field : spec.fields) followed.insert(field.rows_of);
  const bool labelled = HasLabelsOnPhotos(spec);
  std::vector<FieldPlan> plans;
  std::vector<std::size_t> groups;
  for (const Field& field : spec.fields) {
    const auto shared = std::ranges::find_if(
        groups, [&](std::size_t first) { return SharesDecode(spec.fields[first], field); });
    const std::size_t group = shared != groups.end() ? *shared : groups.emplace_back(plans.size());
    plans.push_back({.label = field.name,
                     .decoding = Decoding(field),
                     .decode_group = group,
                     .chain = ChainOf(field)});
    FieldPlan& plan = plans.back();
    plan.followed = followed.contains(field.name);
    plan.reshaped = !plan.chain.empty() || field.channels == ChannelAxis::kFirst ||
                    (HoldsPixels(field) && augmentation.in_2d);
    plan.altered = plan.reshaped || HoldsRows(field) || !field.rows_of.empty() || plan.followed ||
                   !field.matrix.empty();
    plan.weighs_exif = labelled && MayWeighExif(field);
    plan.takes_crops =
        plan.reshaped && field.channels == ChannelAxis::kLast && field.check.custom.empty();
    // The augment stage comes before the steps, and needs these fields as they were decoded.
    if (plan.takes_crops && !augmentation.Moves(field) && !HoldsRows(field) &&
        field.rows_of.empty() && !plan.followed)
      plan.leading_steps = CountLeadingSteps(plan.chain);
    plan.cached = spec.cache.store == CacheStore::kDecoded && !PathPatterns(field).empty() &&
                  WhyNeverCached(field, plan).empty();
  }
  return plans;
}

}  // namespace

Dataset::Dataset(Spec spec_in, DatasetOptions options)
    : shared_spec(Validated(std::move(spec_in))),
      spec(*shared_spec),
      augmentation(spec),
      plans(PlanFields(spec, augmentation, options.any_file)),
      map(std::move(options.map)),
      scan(options.scan),
      ignore_checksums(options.ignore_checksums),
      measure(options.measure),
      make_seek_tables(options.make_seek_tables),
      make_block_sums(options.make_block_sums),
      own_rows(options.rows.has_value()),
      own_file_system(options.file_system != nullptr),
      manifest(spec.manifest.empty() ? nullptr
                                     : std::make_shared<Manifest>(Manifest::Share(spec.manifest))),
      seek_file(manifest && !scan ? std::make_shared<SeekFile>(SeekPathOf(spec.manifest))
                                  : nullptr),
      block_file(manifest ? std::make_shared<BlockFile>(BlockPathOf(spec.manifest)) : nullptr),
      storage(spec, {options.file_system, manifest, options.scan, options.may_stream,
                     own_rows || !spec.samples.empty(), options.s3_keys}),
      index(spec, storage.file_system,
            {storage.listed.get(), ListsStorage(spec, storage, options.scan), options.gone,
             options.excluded, options.keep_ends},
            std::move(options.rows)),
      memory(options.scan
                 ? nullptr
                 : std::make_shared<ReadMemory>(
                       manifest ? std::min<std::int64_t>(index.size(), 1 << 16) : index.size())),
      policy(spec.policy),
      usual(spec.fields.size()),
      rates(spec.fields.size()) {
  for (const Field& field : spec.fields) schema.Add(field.name, field.check);
  storage.Expect(spec, index.size(), std::bind_front(&SampleIndex::Files, &index));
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

std::vector<std::string> Dataset::Warnings() const {
  std::vector<std::string> warnings;
  for (std::size_t i = 0; i < plans.size() && spec.cache.store == CacheStore::kDecoded; ++i) {
    if (const std::string_view cause = WhyNeverCached(spec.fields[i], plans[i]); !cause.empty())
      warnings.push_back(fmt::format("{} is not cached: {}", spec.fields[i].name, cause));
  }
  if (std::string stale = seek_file ? seek_file->FindStaleness(*manifest) : ""; !stale.empty())
    warnings.push_back(std::move(stale));
  return warnings;
}

std::vector<Refusal> Dataset::ListingRefusals() const {
  if (spec.origin.logged || spec.listing == ListingRule::kFound) return {};
  std::vector<Refusal> refusals = index.omissions();
  // A manifest knows the members that were lost, and so they are rejected one by one.
  std::vector<Finding> losses = ShardFindings();
  std::erase_if(losses, [&](const Finding& finding) {
    return finding.action != Action::kSkip || !finding.fault.found.empty() ||
           (manifest && std::ranges::count(manifest->shards(), finding.shard) > 0);
  });
  if (losses.empty()) return refusals;
  refusals.push_back(
      {"shards",
       fmt::format("{}, so its samples cannot be counted{}; restore it or, to go on with what is "
                   "left, add `listing: found`",
                   Describe(losses[0]),
                   losses.size() > 1
                       ? fmt::format(" ({} in all)", Count(std::ssize(losses), "such fault"))
                       : "")});
  return refusals;
}

std::vector<Refusal> Dataset::Refusals() const {
  if (spec.origin.logged) return {};
  std::vector<Refusal> refusals = ListingRefusals();
  std::ranges::copy(index.refusals(), std::back_inserter(refusals));
  std::ranges::move(FindStackedRows(spec, augmentation), std::back_inserter(refusals));
  std::ranges::move(FindLeftCoordinates(spec, augmentation), std::back_inserter(refusals));
  return refusals;
}

std::vector<std::string> Dataset::TakeWarnings() const {
  std::vector<std::string> warnings = cache_warning.Take();
  for (const SideFile* file : std::array<const SideFile*, 2>{seek_file.get(), block_file.get()}) {
    if (std::string damage = file != nullptr ? file->TakeWarning() : ""; !damage.empty())
      warnings.push_back(std::move(damage));
  }
  return warnings;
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

Collate CollateOf(const Field& field, DType dtype) {
  return field.collate.value_or(IsText(dtype) ? Collate::kList : Collate::kStack);
}

void StopAtFail(const std::vector<Finding>& findings) {
  const auto fatal = std::ranges::find(findings, Action::kFail, &Finding::action);
  if (fatal != findings.end())
    throw PolicyError(Printable("stopped by the action `fail`: " + Describe(*fatal)));
}

}  // namespace sureload
