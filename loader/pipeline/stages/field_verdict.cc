#include "loader/pipeline/stages/field_verdict.h"

#include <algorithm>

namespace sureload {

Decision FieldVerdict::Report(Fault fault, Culprit file, Remedies remedies) {
  // A log names the samples that its run rejected. It delivered the others, whatever the doubt.
  if (dataset_.spec.origin.logged && !fault.remedy.empty() && remedies.keep) return {Action::kKeep};
  const Decision decision =
      Decide(dataset_.policy, dataset_.spec.fields[field_].name, fault.reason, remedies);
  Record(std::move(fault), file, decision.action);
  return decision;
}

void FieldVerdict::Record(Fault fault, Culprit file, Action action) {
  fault.remains.reset();
  rejected_ |= Rejects(action);
  entries_.push_back({std::move(fault), file, action, field_});
}

void FieldVerdict::Suspect(std::size_t field, const Fault& fault) {
  entries_.push_back({.fault = fault, .field = field});
}

bool FieldVerdict::Tolerated(Reason reason) const {
  return std::ranges::any_of(entries_, [&](const Entry& entry) {
    return entry.fault.reason == reason && entry.action && !Rejects(*entry.action);
  });
}

bool FieldVerdict::Kept(Reason reason) const {
  return std::ranges::any_of(entries_, [&](const Entry& entry) {
    return entry.fault.reason == reason && entry.action == Action::kKeep;
  });
}

void FieldVerdict::WriteTo(Sample& sample) {
  for (; written_ < entries_.size(); ++written_) {
    const Entry& entry = entries_[written_];
    const std::span<const std::size_t> files =
        entry.file ? std::span(&*entry.file, 1) : sample.fields[entry.field].files;
    for (const std::size_t file : files) {
      if (!sample.files[file].suspicion) sample.files[file].suspicion = entry.fault;
    }
    if (!entry.action) continue;
    Finding finding{.event = EventOf(*entry.action),
                    .field = dataset_.plans[field_].label,
                    .path = files.size() == 1 ? sample.files[files[0]].read.path : "",
                    .fault = entry.fault,
                    .action = entry.action};
    (Rejects(*entry.action) ? sample.outcome.rejections : sample.outcome.findings)
        .push_back(std::move(finding));
  }
}

}  // namespace sureload
