#include "loader/pipeline/evaluate.h"

#include <algorithm>

#include "codecs/decode.h"
#include "loader/checks/value_rules.h"
#include "loader/pipeline/field_builder.h"
#include "loader/policy/decide.h"

namespace sureload {
namespace {

void EvaluateAnyFile(const Dataset& dataset, Sample& sample) {
  Sample::FileState& file = sample.files.at(0);
  std::optional<Fault> fault = file.read.fault;
  if (!fault && !file.read.bytes) {
    fault = file.read.structure.fault;
    file.examined = file.read.structure.known;
  } else if (!fault) {
    const auto arrays = DecodeUnknown(*file.read.bytes, file.read.path, dataset.spec.limits);
    file.undecodable = !arrays.ok();
    file.examined = arrays.ok() && arrays.value();
    file.decoded = file.examined && !arrays.value()->empty();
    if (!arrays.ok()) fault = arrays.fault();
    for (const Array& array : file.decoded ? *arrays.value() : std::vector<Array>()) {
      const auto faults = CheckValues({}, array);
      if (!fault && !faults.empty()) fault = faults[0];
    }
  }
  if (!fault) return;
  fault->remains.reset();
  file.suspicion = fault;
  sample.outcome.rejections.push_back(
      {.path = file.read.path, .fault = *fault, .action = dataset.spec.policy.on_bad});
}

}  // namespace

Sample PrepareSample(const Dataset& dataset, Candidate candidate) {
  Sample sample{.outcome = {candidate}};
  sample.fields.resize(dataset.spec.fields.size());
  for (std::size_t field = 0; field < sample.fields.size(); ++field) {
    if (!dataset.index.source(field).reads_files()) continue;
    auto paths = dataset.index.Paths(field, candidate.id);
    if (!paths.ok()) {
      sample.fields[field].unnamed = paths.fault();
      continue;
    }
    for (const std::string& path : paths.value()) {
      const auto known = std::ranges::find_if(
          sample.files, [&](const auto& file) { return file.read.path == path; });
      sample.fields[field].files.push_back(known - sample.files.begin());
      if (known != sample.files.end()) continue;
      sample.files.push_back({{path, dataset.Expected(path), dataset.any_file},
                              dataset.any_file ? "" : dataset.spec.fields[field].name});
      sample.files.back().read.may_remember = dataset.memory != nullptr;
    }
  }
  return sample;
}

void Evaluate(const Dataset& dataset, Sample& sample) {
  sample.outcome.findings.clear();
  sample.outcome.rejections.clear();
  for (Sample::FileState& file : sample.files) file = {std::move(file.read), std::move(file.field)};
  if (dataset.any_file) return EvaluateAnyFile(dataset, sample);

  std::vector<FieldBuilder> builders;
  builders.reserve(sample.fields.size());
  for (std::size_t field = 0; field < sample.fields.size(); ++field)
    builders.emplace_back(dataset, sample, field).Decode();
  // A file that is filled in takes the sizes of its named axes from the others, so it goes last.
  AxisSizes sizes;
  for (const bool filled : {false, true}) {
    for (FieldBuilder& builder : builders) {
      if (builder.needs_filling() == filled) builder.Finish(sizes);
    }
  }
}

void Conclude(const Dataset& dataset, Sample& sample) {
  Try& outcome = sample.outcome;
  PutDecidingFirst(outcome.rejections);
  // Nothing was repaired or kept if nothing is delivered.
  if (!sample.passed()) outcome.findings.clear();
  for (const Sample::FileState& file : sample.files) {
    const FileRead& read = file.read;
    if (!read.fault) outcome.reads.Add(read.verified(), file.examined || file.whole());
    if (read.doubt && sample.passed()) {
      outcome.findings.push_back({Event::kKept, file.field, read.path, *read.doubt});
      outcome.findings.back().action = Action::kKeep;
    }
    if (read.earlier_fault && !read.fault &&
        std::ranges::count(outcome.rejections, read.path, &Finding::path) == 0) {
      outcome.findings.push_back({Event::kRecovered, file.field, read.path, *read.earlier_fault});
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
