#include "loader/pipeline/cache/decoded_cache.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "loader/io/stamp.h"
#include "loader/spec/describe.h"
#include "values/code_version.h"
#include "values/hash.h"

namespace sureload {
namespace {

// All that an entry depends on but its file. What is not known to be beside the point stays in.
std::string SettingsOf(const Spec& spec, const SpecJson& described, std::size_t index,
                       const FieldPlan& plan) {
  SpecJson field = described["fields"][spec.fields[index].name];
  for (const char* key : {"path", "paths", "join", "collate", "pad_value", "transform", "views"})
    field.erase(key);
  // Later steps on values were tried on the whole array, which an entry with steps no longer has.
  const bool tried = plan.leading_steps > 0;
  for (std::size_t i = 0; i < plan.chain.size(); ++i) {
    if (i < plan.leading_steps || (tried && plan.chain[i].step->by_value() != nullptr))
      field["transform"].push_back(Describe(plan.chain[i]));
  }
  if (tried) {
    field["moves"] = AnyStep(plan.chain, &Step::moves_at_random);
    field["pass_goes_on"] = PassMayGoOn(plan.chain, plan.leading_steps);
  }
  return KeyOfDescription({{"decoder", CodeVersion()},
                           {"root", spec.root},
                           {"limits", described["limits"]},
                           {"field", field}});
}

// A stamp is kept as an empty record, whose key says it all.
std::uint64_t KeyOfStamp(const DecodedCache::Stamped& stamped) {
  return std::max<std::uint64_t>(Hash(fmt::format("{} {}", stamped.entry.key, stamped.stamp)), 1);
}

}  // namespace

DecodedCache::DecodedCache(const Dataset& dataset)
    : spec_(dataset.shared_spec),
      augmentation_(dataset.augmentation),
      folder_(std::make_shared<PackFolder>(spec_->cache)),
      source_(dataset.storage.file_system),
      current_(dataset.index.size()) {
  const SpecJson described = Describe(*spec_);
  for (std::size_t i = 0; i < dataset.plans.size(); ++i) {
    CachedField& field = fields_.emplace_back(CachedField{dataset.plans[i]});
    if (!field.plan.cached) continue;
    field.name = Hex(Hash(SettingsOf(*spec_, described, i, field.plan)));
    field.set = std::make_unique<PackSet>(folder_, field.name);
  }
}

void DecodedCache::SetKey(CachedPart& part, const FileRead& read) const {
  const std::string identity = fmt::format(
      "{} {} {} {}", fields_[part.field].name, read.expected ? read.expected->size : read.size,
      read.expected ? read.expected->hash : read.hash, read.path);
  part.key = std::max<std::uint64_t>(Hash(identity), 1);
  part.salt = Hash(identity + '\n');
}

std::vector<CachedPart> DecodedCache::PartsOf(const Sample& sample) const {
  std::vector<CachedPart> parts;
  for (std::size_t field = 0; field < fields_.size(); ++field) {
    const std::vector<std::size_t>& files = sample.fields[field].files;
    std::set<std::size_t> seen;
    for (auto file = files.begin(); file != files.end(); ++file) {
      if (files.size() > 1 && !seen.insert(*file).second) continue;
      CachedPart& part = parts.emplace_back(CachedPart{field, *file, file == files.begin()});
      if (const FileRead& read = sample.files[*file].read; fields_[field].set && !read.fault)
        SetKey(part, read);
    }
  }
  return parts;
}

Region DecodedCache::RowsFor(std::size_t index, const CacheEntry& entry, const Shape& shape,
                             const std::optional<Shape>& frame, std::uint64_t key) const {
  const Field& field = spec_->fields[index];
  const FieldPlan& plan = fields_[index].plan;
  if (!entry.checked || !plan.takes_crops || FindNoImage(shape)) return {};
  std::optional<Motion> motion;
  if (augmentation_.Moves(field)) {
    motion = frame ? augmentation_.Foresee(key, *frame, shape) : std::nullopt;
    if (!motion) return {};
  }
  return Transformer::RequestStored(field, plan.chain, spec_->limits, key, shape, motion,
                                    {entry.decoded, entry.steps});
}

void DecodedCache::Recall(std::vector<CachedPart>& parts, std::uint64_t key) {
  // The size that `augment` goes by.
  std::optional<Shape> frame;
  for (CachedPart& part : parts) {
    if (part.key == 0 || abandoned_) continue;
    PackSet& set = *fields_[part.field].set;
    const std::optional<PackSet::Place> place = set.Find(part.key);
    const bool is_frame = augmentation_.frame == part.field && part.first &&
                          spec_->fields[part.field].channels == ChannelAxis::kLast;
    if (place) {
      part.entry = ReadEntry(
          [&](std::uint64_t offset, std::span<char> out) { return set.Read(*place, offset, out); },
          part.salt,
          [&](const CacheEntry& entry, const Shape& shape) {
            if (is_frame && entry.checked) frame = entry.decoded.shape;
            return RowsFor(part.field, entry, shape, frame, key);
          });
    }
    part.use = part.entry ? CacheUse::kHit : (filling() ? CacheUse::kFill : CacheUse::kMiss);
    part.damaged = place && !part.entry;
    if (part.damaged) set.Forget(part.key, *place);
  }
}

void DecodedCache::Seal(CachedPart& part, const FileRead& read) const {
  SetKey(part, read);
  if (read.settled)
    std::tie(part.entry->reads, part.entry->bypass) = std::tie(read.reads, read.bypass);
  part.head = HeadOf(*part.entry, part.salt);
}

void DecodedCache::Store(const std::vector<CachedPart>& parts, const std::vector<Stamped>& stamps) {
  for (const CachedPart& part : parts) {
    if (filling() && !fields_[part.field].set->Put(part.key, part.head, part.entry->array.text()))
      full_ = true;
  }
  // A cache that has no room for another entry may well have it for these.
  for (const Stamped& stamped : stamps) {
    PackSet& set = *fields_[stamped.entry.field].set;
    if (!failed_ && set.Find(stamped.entry.key) && !set.Put(KeyOfStamp(stamped), "", ""))
      full_ = true;
  }
}

bool DecodedCache::MatchesSource(const std::string& path, const std::vector<EntryKey>& entries) {
  const std::uint64_t stamp = StampOf(source_->PresentVersion(JoinPath(spec_->root, path)));
  const auto stored = [&](const EntryKey& entry) {
    return fields_[entry.field].set->Find(KeyOfStamp({entry, stamp})).has_value();
  };
  if (stamp == 0 || !std::ranges::all_of(entries, stored)) return false;
  for (const EntryKey& entry : entries) NoteCurrent(entry.key);
  return true;
}

}  // namespace sureload
