#include "loader/pipeline/sample_stream.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "loader/pipeline/evaluate.h"
#include "values/elements.h"

namespace sureload {

struct SampleStream::Pending {
  std::mutex mutex;
  std::condition_variable arrived;
  std::optional<Sample> sample;
  std::exception_ptr error;
  std::uint64_t footprint = 0;
};

std::uint64_t Footprint(const Sample& sample) {
  std::uint64_t bytes = 0;
  for (const Sample::FileState& file : sample.files) {
    if (file.read.bytes) bytes += file.read.size;
    if (file.read.ranges) bytes += file.read.ranges->held();
  }
  for (const Sample::FieldState& field : sample.fields) {
    if (field.value) bytes += ByteSize(field.value->dtype, field.value->shape).value_or(0);
  }
  for (const NamedValue& output : sample.mapped) bytes += output.array.bytes().size();
  return bytes;
}

SampleStream::SampleStream(const Dataset& dataset, SampleLoader& loader, Keep keep)
    : dataset_(dataset), loader_(loader), keep_(keep) {}

void SampleStream::Push(Candidate candidate, std::uint64_t key) {
  Sample prepared = PrepareSample(dataset_, candidate);
  prepared.key = key;
  prepared.voter = keep_ == Keep::kEvidence;
  const auto pending = std::make_shared<Pending>();
  const auto done = [weak = std::weak_ptr(pending), keep = keep_](Sample& sample,
                                                                  const std::exception_ptr& error) {
    const auto target = weak.lock();
    if (!target) return;
    const std::scoped_lock lock(target->mutex);
    target->footprint = Footprint(sample);
    for (Sample::FileState& file : sample.files) {
      file.read.bytes.reset();
      file.read.ranges.reset();
    }
    for (Sample::FieldState& field : sample.fields) {
      if (field.value && keep != Keep::kValues) field.value->parts.clear();
    }
    target->sample = std::move(sample);
    target->error = error;
    target->arrived.notify_one();
  };
  loader_.Load({std::move(prepared), false, pending, done});
  waiting_.push_back(pending);
}

bool SampleStream::full() const {
  const std::uint64_t depth = largest_ == 0
                                  ? loader_.threads()
                                  : 4 * std::max(dataset_.spec.io.concurrency, loader_.threads());
  return !empty() && (waiting_.size() >= depth ||
                      (waiting_.size() + 1) * largest_ > dataset_.spec.prefetch.bytes);
}

std::optional<Sample> SampleStream::Pop(std::chrono::nanoseconds timeout) {
  const std::shared_ptr<Pending> oldest = waiting_.front();
  std::unique_lock lock(oldest->mutex);
  if (!oldest->arrived.wait_for(lock, timeout, [&] { return oldest->sample.has_value(); }))
    return std::nullopt;
  waiting_.pop_front();
  if (oldest->error) std::rethrow_exception(oldest->error);
  largest_ = std::max({largest_, oldest->footprint, std::uint64_t{1}});
  return std::move(oldest->sample);
}

}  // namespace sureload
