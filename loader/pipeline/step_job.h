#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "loader/checks/sample_extent.h"
#include "loader/log/fingerprints.h"
#include "loader/pipeline/collate.h"
#include "loader/pipeline/sample_loader.h"
#include "loader/policy/slot_filler.h"
#include "sureload/batch.h"

namespace sureload {

struct StepResult {
  StepPlan plan;
  std::vector<SlotOutcome> slots;
  /// Unset if no sample is left, or the policy stops the run here.
  std::optional<Batch> batch;
  /// These two are set if the dataset is measured.
  std::vector<SampleExtent> extents;
  Fingerprint fingerprint = kNoFingerprint;
  /// Set if the run cannot go on.
  std::exception_ptr error;
  /// The files and arrays that it took.
  std::uint64_t bytes = 0;
};

/// Fills one step's slots in the background, each with its first candidate that passes, and
/// collates them. Destroying it drops the work that is left.
class StepJob : public std::enable_shared_from_this<StepJob> {
 public:
  /// `never_empty` is as for SlotFiller.
  StepJob(const Dataset& dataset, SampleLoader& loader, const Plan& plan, std::int64_t index,
          bool never_empty);

  /// Is asked before a candidate is loaded. A rejection that it gives stands, with nothing read.
  using Verdict = std::function<std::optional<Finding>(std::int64_t position, const Candidate&)>;
  /// Is shown each sample that was loaded, on a background thread.
  using Witness = std::function<void(const Sample&)>;
  /// For replays. Call it before Start.
  void Supervise(Verdict verdict, Witness witness) {
    verdict_ = std::move(verdict);
    witness_ = std::move(witness);
  }

  /// `done` is called on a background thread, after which `result` may be used.
  void Start(std::function<void()> done);
  /// Drops the work at once, even if another thread still holds the job.
  void Drop() { want_.reset(); }
  [[nodiscard]] StepResult& result() { return result_; }

 private:
  [[nodiscard]] Sample Prepare(std::size_t slot, Candidate candidate) const;
  void Load(std::size_t slot, Sample prepared);
  void OnSample(std::size_t slot, Sample& sample, const std::exception_ptr& error);
  void Place(std::size_t slot, Sample& sample);
  void Release();
  void Assemble();

  const Dataset& dataset_;
  SampleLoader& loader_;
  const Plan plan_;
  std::shared_ptr<const void> want_ = std::make_shared<char>();
  const std::weak_ptr<const void> wanted_ = want_;
  std::function<void()> done_;
  Verdict verdict_;
  Witness witness_;
  StepResult result_;
  SlotFiller filler_;
  // By field; and by slot, then field. Only the thread that has a slot's sample touches the slot.
  std::vector<Room> rooms_;
  std::vector<std::vector<FieldValue>> values_;
  std::vector<std::vector<SampleExtent>> extents_;
  std::vector<std::exception_ptr> errors_;
  std::atomic<std::uint64_t> bytes_ = 0;
  std::atomic<std::size_t> open_slots_ = 0;
};

}  // namespace sureload
