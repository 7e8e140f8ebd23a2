#include "loader/pipeline/stages/map_stage.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "loader/pipeline/collate.h"
#include "loader/pipeline/varying_rows.h"
#include "loader/policy/repair.h"
#include "sureload/errors.h"
#include "values/elements.h"
#include "values/hash.h"

namespace sureload {
namespace {

// Checks what the function returned, into a Try of its own.
class OutputChecker {
 public:
  OutputChecker(const Dataset& dataset, Try& notes)
      : policy_(dataset.policy), map_(*dataset.map), notes_(notes) {}

  // Gives them in the order of the mapping's outputs.
  std::vector<NamedValue> Run(std::vector<NamedValue> given) {
    std::vector<NamedValue> ordered;
    std::span<NamedValue> rest = given;
    for (const Field& field : map_.outputs) {
      const auto found = std::ranges::find(rest, field.name, &NamedValue::name);
      if (found == rest.end()) {
        Report(field.name, {Reason::kMissing, "is not among what map returned"});
        continue;
      }
      ordered.push_back(std::move(*found));
      std::move_backward(rest.begin(), found, found + 1);
      rest = rest.subspan(1);
    }
    for (const NamedValue& extra : rest)
      Report(extra.name, {Reason::kShape, "is among what map returned, but not for other samples"});
    for (std::size_t i = 0; i < ordered.size() && notes_.rejections.empty(); ++i)
      Check(i, ordered[i].array);
    return ordered;
  }

 private:
  void Record(const std::string& field, Fault fault, Action action) {
    (Rejects(action) ? notes_.rejections : notes_.findings)
        .push_back({.event = EventOf(action),
                    .field = field,
                    .fault = std::move(fault),
                    .action = action});
  }

  void Report(const std::string& field, const Fault& fault, Remedies remedies = {}) {
    Record(field, fault, Decide(policy_, field, fault.reason, remedies).action);
  }

  void Check(std::size_t index, Array& array) {
    const Field& field = map_.outputs[index];
    // An empty list says nothing of its type and width.
    if (const auto& layout = map_.schema.layout(index);
        layout && array.shape() == Shape{0} && CollateOf(field, layout->dtype) != Collate::kStack) {
      Shape shape = layout->shape;
      std::ranges::replace(shape, Layout::kAnySize, 0);
      array = Array(layout->dtype, shape);
    }
    if (const auto& layout = map_.schema.layout(index); layout && !field.check.dtype &&
                                                        IsPlainNumber(layout->dtype) &&
                                                        IsPlainNumber(array.dtype())) {
      const Result<Array> cast = Convert(array, layout->dtype);
      if (!cast.ok() && !HasRuleFor(policy_, field.name, Reason::kDtype)) {
        return Record(
            field.name,
            {.reason = Reason::kDtype,
             .message = fmt::format(
                 "is {}, whose values do not fit the {} of the other samples; return one dtype",
                 Name(array.dtype()), Name(layout->dtype))},
            Action::kFail);
      }
      if (cast.ok()) array = cast.value();
    }
    for (const Fault& fault : map_.schema.CheckForm(index, array.dtype(), array.shape()))
      Report(field.name, fault, {.keep = true});
    Repair repair = CheckAndRepair(policy_, field.name, field.check, array, {});
    for (Ruling& ruling : repair.rulings)
      Record(field.name, std::move(ruling.fault), ruling.decision.action);
    if (repair.mended) array = *repair.mended;
    if (!notes_.rejections.empty()) return;
    std::size_t other = index;
    if (const auto fault = map_.schema.CheckAxes(index, array.shape(), sizes_, other))
      Report(field.name, *fault, {.keep = true});
    const FieldValue value{array.dtype(), array.shape()};
    const auto fault = FindUnbatchable(field, map_.schema, index, value);
    if (!fault) return;
    const auto stop = FindVaryingRows(field, policy_, map_.schema.layout(index), value);
    stop ? Record(field.name, *stop, Action::kFail) : Report(field.name, *fault);
  }

  const Policy& policy_;
  const Mapping& map_;
  Try& notes_;
  AxisSizes sizes_;
};

}  // namespace

MapTask MapStage::TaskFor(const Sample& sample) const {
  MapTask task{
      .key = RandomKey(Stream::kTransform, sample.key, {static_cast<std::int64_t>(Hash("map"))}),
      .id = sample.outcome.candidate.id,
      .first_failure = first_failure_,
      .alone = alone_};
  for (const Sample::FieldState& field : sample.fields) task.inputs.push_back(field.value.value());
  return task;
}

void MapStage::Judge(const Dataset& dataset, MapResult result, Sample& sample) {
  if (result.stops) throw MapStopped("map stopped the run");
  alone_ |= result.repeats;
  if (result.repeats) return;
  Try& notes = result.notes;
  for (Finding& raised : notes.rejections)
    raised.action = Decide(dataset.policy, raised.field, raised.fault.reason, {}).action;
  const bool checked = notes.rejections.empty() && !dataset.map->outputs.empty();
  sample.mapped = checked ? OutputChecker(dataset, notes).Run(std::move(result.outputs))
                          : std::move(result.outputs);
  for (auto* findings : {&notes.findings, &notes.rejections}) {
    for (Finding& finding : *findings) {
      if (finding.path.empty() && finding.files.empty()) finding.files = result.files;
      for (const Sample::FileState& file : sample.files) {
        if (finding.path.empty()) finding.files.push_back(file.read.path);
      }
    }
  }
  if (!notes.rejections.empty() && !first_failure_) {
    first_failure_ = notes.rejections[0];
    for (Sample::FileState& file : sample.files) file.suspicion = first_failure_->fault;
    return;
  }
  over_ = true;
  sample.failed_in_map = !notes.rejections.empty();
  Try& outcome = sample.outcome;
  outcome.rejections = std::move(notes.rejections);
  outcome.reads = notes.reads;
  std::ranges::move(notes.findings, std::back_inserter(outcome.findings));
  const auto recovered = [](const Sample::FileState& file) {
    return file.read.earlier_fault.has_value();
  };
  if (first_failure_ && std::ranges::none_of(sample.files, recovered) &&
      std::ranges::count(outcome.findings, Event::kRecovered, &Finding::event) == 0) {
    first_failure_->event = Event::kRetried;
    first_failure_->action.reset();
    outcome.findings.push_back(*first_failure_);
  }
}

}  // namespace sureload
