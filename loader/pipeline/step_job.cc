#include "loader/pipeline/step_job.h"

#include <algorithm>

#include "loader/pipeline/batch_fingerprint.h"
#include "loader/pipeline/evaluate.h"
#include "loader/pipeline/sample_stream.h"
#include "values/elements.h"

namespace sureload {

StepJob::StepJob(const Dataset& dataset, SampleLoader& loader, const Plan& plan, std::int64_t index,
                 bool never_empty)
    : dataset_(dataset),
      loader_(loader),
      plan_(plan),
      result_{plan.Step(index)},
      filler_(result_.plan.slots, std::bind_front(&Plan::Next, &plan_), never_empty) {
  const std::vector<Slot>& slots = result_.plan.slots;
  values_.resize(slots.size());
  extents_.resize(slots.size());
  errors_.resize(slots.size());
}

void StepJob::Start(std::function<void()> done) {
  done_ = std::move(done);
  open_slots_ = values_.size() + 1;
  std::size_t slot = 0;
  try {
    std::vector<Sample> samples;
    for (std::size_t each = 0; each < values_.size(); ++each)
      samples.push_back(Prepare(each, filler_.First(each)));
    for (std::size_t field = 0; field < dataset_.outputs().size(); ++field)
      rooms_.push_back(Reserve(dataset_, field, samples));
    for (; slot < values_.size(); ++slot) Load(slot, std::move(samples[slot]));
  } catch (...) {
    errors_[slot] = std::current_exception();
    open_slots_ -= values_.size() - slot;
  }
  Release();
}

Sample StepJob::Prepare(std::size_t slot, Candidate candidate) const {
  Sample sample = PrepareSample(dataset_, candidate);
  sample.key = plan_.TransformKey(result_.plan.slots[slot].position, candidate.attempt);
  return sample;
}

void StepJob::Load(std::size_t slot, Sample prepared) {
  if (const auto rejection =
          verdict_ ? verdict_(result_.plan.slots[slot].position, prepared.outcome.candidate)
                   : std::nullopt) {
    prepared.outcome.rejections = {*rejection};
    return OnSample(slot, prepared, nullptr);
  }

  for (std::size_t field = 0; field < rooms_.size(); ++field) {
    if (const auto& stack = rooms_[field].stack)
      prepared.fields[field].destination = StackSlot(*stack, static_cast<std::int64_t>(slot));
  }
  const auto done = [weak = weak_from_this(), slot](Sample& sample,
                                                    const std::exception_ptr& error) {
    if (const auto self = weak.lock()) self->OnSample(slot, sample, error);
  };
  const bool substitute = prepared.outcome.candidate.attempt > 0;
  loader_.Load({std::move(prepared), substitute, wanted_, done});
}

// Copies stacked fields into the batch now, while they are in this CPU's cache.
void StepJob::Place(std::size_t slot, Sample& sample) {
  bytes_ += Footprint(sample);
  if (dataset_.map) {
    sample.fields.clear();
    for (const auto& [name, array] : sample.mapped)
      sample.fields.push_back({.value = FieldValue{array.dtype(), array.shape(), {array}}});
  }
  for (Sample::FieldState& field : sample.fields) {
    FieldValue& value = field.value.value();
    if (dataset_.measure && !IsText(value.dtype)) {
      SampleExtent& extent = extents_[slot].emplace_back();
      extent.field = static_cast<std::uint32_t>(values_[slot].size());
      for (const Array& part : value.parts) extent.Add(part.dtype(), part.bytes());
    }
    if (field.destination) {
      value.CopyTo(field.destination->bytes().data());
      value.parts = {*field.destination};
    }
    values_[slot].push_back(std::move(value));
  }
}

void StepJob::OnSample(std::size_t slot, Sample& sample, const std::exception_ptr& error) {
  try {
    if (error) std::rethrow_exception(error);
    if (witness_) witness_(sample);
    if (sample.passed()) Place(slot, sample);
    if (const auto next = filler_.Settle(slot, std::move(sample.outcome)))
      return Load(slot, Prepare(slot, *next));
  } catch (...) {
    errors_[slot] = std::current_exception();
  }
  Release();
}

void StepJob::Release() {
  if (--open_slots_ > 0) return;
  try {
    for (const std::exception_ptr& error : errors_) {
      if (error) std::rethrow_exception(error);
    }
    if (const auto padding = filler_.Refill()) {
      open_slots_ = 1;
      return Load(0, Prepare(0, *padding));
    }
    result_.slots = std::move(filler_.outcomes());
    Assemble();
  } catch (...) {
    result_.error = std::current_exception();
  }
  result_.bytes = bytes_;
  values_.clear();
  rooms_.clear();
  done_();
}

void StepJob::Assemble() {
  Batch batch{result_.plan.epoch, result_.plan.step};
  std::vector<std::vector<FieldValue>> by_field(rooms_.size());
  for (std::size_t slot = 0; slot < values_.size(); ++slot) {
    if (values_[slot].empty()) continue;
    const Candidate& candidate = result_.slots[slot].tries.back().candidate;
    for (const SampleExtent& extent : extents_[slot])
      result_.extents.emplace_back(extent).sample = static_cast<std::uint32_t>(batch.ids.size());
    batch.ids.push_back(candidate.id);
    batch.replaced.push_back(candidate.attempt > 0);
    batch.padding.push_back(result_.plan.slots[slot].padding || filler_.padded());
    for (std::size_t field = 0; field < by_field.size(); ++field)
      by_field[field].push_back(std::move(values_[slot][field]));
  }
  if (batch.ids.empty()) return;
  for (std::size_t field = 0; field < by_field.size(); ++field)
    CollateField(dataset_, field, by_field[field], rooms_[field], batch);
  if (dataset_.measure)
    result_.fingerprint = FingerprintOf(batch, result_.extents, dataset_.map != nullptr);
  result_.batch = std::move(batch);
}

}  // namespace sureload
