#include "loader/pipeline/evaluate.h"

#include <algorithm>
#include <unordered_map>

#include "codecs/decode.h"
#include "loader/pipeline/stages/stages.h"
#include "loader/policy/decide.h"
#include "loader/syntax/text_file.h"

namespace sureload {
namespace {

// Where each field that names a file picks an array by its key, the rest need not be read. A
// checksum with no blocks, and a check of the data, are of every byte, as is a copy; and a server
// is best asked once.
void AllowRanges(const Dataset& dataset, Sample& sample, std::size_t file) {
  FileRead& read = sample.files[file].read;
  if ((read.expected && !read.blocks) || dataset.scan || IsRemote(dataset.spec.root) ||
      dataset.storage.copies)
    return;
  std::vector<const Field*> fields;
  std::string selection;
  std::optional<std::size_t> group;
  for (const std::size_t index : sample.files[file].users) {
    const Field& field = dataset.spec.fields[index];
    const std::size_t own_group = dataset.plans[index].decode_group;
    if (field.key.empty() || group.value_or(own_group) != own_group) return;
    group = own_group;
    fields.push_back(&field);
    selection += ' ' + std::to_string(index);
  }
  read.selection = std::move(selection);
  read.gather = [spec = dataset.shared_spec, fields, path = read.path](FileBytes& bytes) {
    return Gather(bytes, {path, fields, spec->limits});
  };
}

}  // namespace

Sample PrepareSample(const Dataset& dataset, Candidate candidate) {
  Sample sample{.outcome = {candidate}};
  sample.fields.resize(dataset.spec.fields.size());
  std::unordered_map<std::string, std::size_t> places;
  for (std::size_t field = 0; field < sample.fields.size(); ++field) {
    if (!dataset.index.source(field).reads_files()) continue;
    auto paths = dataset.index.Paths(field, candidate.id);
    if (!paths.ok()) {
      sample.fields[field].unnamed = paths.fault();
      continue;
    }
    for (const std::string& path : paths.value()) {
      const auto [known, fresh] = places.try_emplace(path, sample.files.size());
      sample.fields[field].files.push_back(known->second);
      if (!fresh) {
        std::vector<std::size_t>& users = sample.files[known->second].users;
        if (users.back() != field) users.push_back(field);
        continue;
      }
      const FieldPlan& plan = dataset.plans[field];
      sample.files.push_back(
          {{.path = path, .expected = dataset.Expected(path), .may_stream = plan.takes_every_array},
           plan.label,
           {field}});
      FileRead& read = sample.files.back().read;
      read.may_remember = dataset.memory != nullptr && !read.expected;
      if (read.expected) read.blocks = BlockSums::Listed(dataset.block_file, *read.expected);
    }
  }
  for (std::size_t file = 0; file < sample.files.size(); ++file) AllowRanges(dataset, sample, file);
  return sample;
}

void Evaluate(const Dataset& dataset, Sample& sample) {
  sample.outcome.findings.clear();
  sample.outcome.rejections.clear();
  for (Sample::FileState& file : sample.files)
    file = {std::move(file.read), std::move(file.field), std::move(file.users), file.spared};
  std::vector<FieldVerdict> verdicts;
  verdicts.reserve(sample.fields.size());
  for (std::size_t field = 0; field < sample.fields.size(); ++field) {
    sample.fields[field].value.reset();
    verdicts.emplace_back(dataset, field);
  }

  // The first rejection decides, so the findings' order matters: those of decoding, and then all
  // others field by field.
  DecodedSample decoded = DecodeStage(dataset, sample, verdicts);
  for (FieldVerdict& verdict : verdicts) verdict.WriteTo(sample);
  const std::vector<std::size_t> order = CheckOrder(decoded);
  CheckedSample checked = CheckStage(dataset, std::move(decoded), verdicts);
  CacheStage(dataset, checked, sample);
  checked = AugmentStage(dataset, std::move(checked), sample.key, verdicts);
  TransformStage(dataset, std::move(checked), sample, verdicts);
  for (const std::size_t field : order) verdicts[field].WriteTo(sample);
}

void Conclude(const Dataset& dataset, Sample& sample) {
  Try& outcome = sample.outcome;
  PutDecidingFirst(outcome.rejections);
  // Nothing was repaired or kept if nothing is delivered.
  if (!sample.passed()) outcome.findings.clear();
  for (CachedPart& part : sample.cached) {
    if (!sample.files[part.file].read.fault)
      ++(part.use == CacheUse::kHit ? outcome.reads.cache_hits : outcome.reads.cache_misses);
    part.entry.reset();
  }
  for (Sample::FileState& file : sample.files) {
    FileRead& read = file.read;
    if (dataset.make_seek_tables && file.whole() && read.bytes && !read.fault)
      read.seek_table = MakeSeekTable(read.bytes->bytes(), RoomForSeekTable(read.size));
    if (!read.fault) outcome.reads.Add(read.verified(), file.examined || file.whole());
    if (read.earlier_fault && !read.fault &&
        std::ranges::count(outcome.rejections, read.path, &Finding::path) == 0) {
      outcome.findings.push_back({.event = Event::kRecovered,
                                  .field = file.field,
                                  .path = read.path,
                                  .fault = *read.earlier_fault});
    }
    for (auto* findings : {&outcome.findings, &outcome.rejections}) {
      for (Finding& finding : *findings) {
        if (finding.path != read.path) continue;
        finding.reads = read.reads;
        finding.bypass = read.bypass;
        dataset.Locate(finding);
      }
    }
  }
}

}  // namespace sureload
