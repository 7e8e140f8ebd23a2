#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <optional>

#include "loader/pipeline/dataset.h"
#include "loader/pipeline/learner.h"
#include "loader/pipeline/prefetcher.h"
#include "loader/pipeline/replay.h"
#include "loader/policy/ledger.h"
#include "sureload/loader.h"

namespace sureload {

/// What Loader does, with waits that time out, so that callers can notice signals.
class Engine {
 public:
  struct Extras {
    /// See LedgerOptions.
    std::string launch;
    /// The last epoch that will be asked for, if that is known.
    std::int64_t last_epoch = std::numeric_limits<std::int64_t>::max();
    /// Its batches reach a program, which may match them to the dataset by position if they come in
    /// order.
    bool matched_by_position = false;
  };

  /// Neither is set while the batch is still in the making.
  struct Polled {
    std::optional<Batch> batch;
    bool epoch_ended = false;
    /// See StepResult.
    std::vector<SampleExtent> extents;
  };

  /// Only one engine may use `dataset` at a time. Throws SpecError.
  Engine(std::shared_ptr<Dataset> dataset, LoaderOptions options, Extras extras);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  Polled Poll(std::chrono::nanoseconds timeout);
  /// Moves to the start of `epoch`. A cursor that is within it stays, unless `restart` is set.
  void Seek(std::int64_t epoch, bool restart = false);
  /// If the state that was just restored is of the very end of `epoch`, has the next Poll end that
  /// epoch again, and returns true.
  bool ResumeAtEndOf(std::int64_t epoch);
  /// A sampler's ids for this rank and the cursor's epoch. `fixed` says that it gives the same in
  /// every epoch.
  void SetOrder(Order order, bool fixed);
  void Restore(const State& state);
  /// Rebuilds a step, and leaves the cursor and the log alone. See Replay. Throws SpecError.
  std::unique_ptr<Replay> StartReplay(std::int64_t epoch, std::int64_t step, const PastStep* past,
                                      Order order);
  /// Stops the threads and completes the log. The next Poll starts them again.
  void Stop();

  [[nodiscard]] std::int64_t steps() const {
    return Plan(PlanFor(), dataset_->index.size(), 0, 0, order_).steps();
  }
  [[nodiscard]] const Dataset& dataset() const { return *dataset_; }
  [[nodiscard]] Ledger& ledger() { return ledger_; }
  /// Whether its threads were left behind in the process that this one was forked from.
  [[nodiscard]] bool forked() const;

 private:
  [[nodiscard]] PlanOptions PlanFor() const;
  [[nodiscard]] std::string Settings() const;
  void RequireOwnProcess() const;
  void RequireIds(const Order& order) const;
  void ChooseDefaultAction(bool in_order);
  void Rewind();
  bool FindsSoundSample(const SampleClass& of, const SampleIds& rejected);
  void LogStop();
  bool Learn(std::chrono::nanoseconds timeout);
  Polled Advance(std::chrono::nanoseconds timeout);

  std::shared_ptr<Dataset> dataset_;
  LoaderOptions options_;
  Extras extras_;
  Ledger ledger_;
  Order order_;

  // The process that started the threads, or 0.
  std::int64_t owner_ = 0;
  std::unique_ptr<SampleLoader> loader_;
  std::unique_ptr<Learner> learner_;
  std::unique_ptr<Prefetcher> prefetcher_;
  bool learnt_ = false;
  bool epoch_ended_ = false;
  bool just_restored_ = false;
  std::exception_ptr failure_;
  std::optional<std::chrono::steady_clock::time_point> delivered_at_;
};

/// Throws SpecError for options that make no sense.
void Validate(const LoaderOptions& options);

/// For each `class` field, its names by index.
std::map<std::string, std::vector<std::string>> ClassesOf(const Dataset& dataset);

/// Tells one order of a sampler from another.
std::string DigestOf(std::span<const std::int64_t> order);

/// What a run's name starts with: the spec's file name, or the root's.
std::string LabelOf(const Spec& spec);

}  // namespace sureload
