#pragma once

#include <chrono>
#include <cstdint>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "loader/log/past_step.h"
#include "loader/pipeline/learner.h"
#include "loader/pipeline/step_job.h"

namespace sureload {

/// Builds one step again. Samples that the log says were rejected there are rejected again unread,
/// since their fault may have passed; all else follows from the plan.
class Replay {
 public:
  struct Options {
    int threads = 0;
    /// The dataset has yet to learn its layouts. See Learner for `batched`.
    bool learn = false;
    bool batched = false;
    /// See StepJob.
    bool never_empty = false;
    /// Of the batch that was delivered, if that is known.
    Fingerprint delivered = kNoFingerprint;
  };

  /// The step is the plan's first. Without `past`, samples are judged as they are now.
  Replay(Dataset& dataset, Plan plan, const PastStep* past, const Options& options);

  /// Works for up to `timeout`, and returns true once the result is there. Throws as loading does,
  /// and SpecError if the log shows that the step held other samples than the plan's.
  bool Advance(std::chrono::nanoseconds timeout);

  [[nodiscard]] const StepResult& result() const { return job_->result(); }
  /// A sentence for each file that has changed since, and for each other difference.
  [[nodiscard]] std::vector<std::string> changes() const {
    return {changes_.begin(), changes_.end()};
  }
  /// Whether the batch is certainly another: its fingerprint is, or a sample is now rejected or
  /// mended otherwise than then.
  [[nodiscard]] bool differs() const { return differs_; }

 private:
  [[nodiscard]] const LogEntry* Logged(std::int64_t position, const Candidate& candidate) const;
  void Start();
  void Witness(const Sample& sample);
  void CompareRemedies(std::int64_t position, const Try& tried);
  void Compare();

  Dataset& dataset_;
  Plan plan_;
  std::optional<PastStep> past_;
  Options options_;
  std::mutex mutex_;
  std::set<std::string> changes_;
  bool differs_ = false;
  std::promise<void> finished_;
  std::future<void> finish_ = finished_.get_future();
  // After all that its threads touch, so that they stop first.
  SampleLoader loader_;
  std::optional<Learner> learner_;
  std::shared_ptr<StepJob> job_;
};

/// A fault record as the Finding that it was made from, as far as the entry keeps that.
Finding ToFinding(const LogEntry& entry);

}  // namespace sureload
