#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "loader/log/fingerprints.h"
#include "loader/log/log_file.h"
#include "loader/log/past_step.h"
#include "loader/policy/budget.h"
#include "loader/policy/losses.h"
#include "loader/policy/plan.h"
#include "sureload/loader.h"

namespace sureload {

/// How well files that were read have been checked. The members are as in Stats.
struct ReadCounts {
  std::int64_t verified = 0;
  std::int64_t examined = 0;
  std::int64_t unverified = 0;
  std::int64_t verified_once = 0;
  std::int64_t cache_hits = 0;
  std::int64_t cache_misses = 0;

  ReadCounts& operator+=(const ReadCounts& other) {
    for (const auto count :
         {&ReadCounts::verified, &ReadCounts::examined, &ReadCounts::unverified,
          &ReadCounts::verified_once, &ReadCounts::cache_hits, &ReadCounts::cache_misses})
      this->*count += other.*count;
    return *this;
  }
  void Add(bool was_verified, bool was_examined) {
    ++(was_verified ? verified : unverified);
    examined += was_examined && !was_verified ? 1 : 0;
  }
};

/// What came of trying one sample.
struct Try {
  Candidate candidate;
  /// What was recovered, repaired, kept or retried.
  std::vector<Finding> findings;
  /// Empty if the sample passed. The first decides its fate.
  std::vector<Finding> rejections;
  ReadCounts reads;
};

struct SlotOutcome {
  std::int64_t position = 0;
  /// All but the last were rejected. If the last was too, its action says why the slot is empty.
  /// With none, its sample passed, and there is nothing to say of it.
  std::vector<Try> tries;
};

struct LedgerOptions {
  /// Of these it uses the rank, world size, seed, shuffle, log, run and callbacks.
  LoaderOptions loader;
  std::optional<Budget> budget;
  /// Starts the run's name.
  std::string label;
  /// Tells one launch from another, where the ranks have found a way to share such a thing.
  std::string launch;
  /// The dataset's fingerprint and size.
  std::string dataset;
  std::int64_t samples = 0;
  std::function<std::string(std::int64_t id)> name_of;
  /// Of each field that has classes; records name the first. May be empty.
  std::function<std::vector<SampleClass>(std::int64_t id)> classes_of;
  /// Is given each line of the log, even if there is no log file. May be empty.
  std::function<void(const std::string&)> on_line;
  /// Empty if there is none.
  std::string manifest;
  Syntax syntax = Syntax::kSpec;
  /// See LossWatch.
  std::int64_t seen_one_in = 1;
  std::function<bool(const SampleClass& of, const SampleIds& rejected)> finds_sound_sample;
};

/// What reports call a loader and its fields. Any of it may be empty.
struct LoaderLabel {
  /// "training" or "validation".
  std::string role;
  /// As in "train.py:42".
  std::string made_at;
  /// For the places of a sample that is a tuple.
  std::vector<std::string> field_names;
};

/// Commits steps in delivery order: logs their faults, spends the budget and moves the cursor. It
/// has no threads; use it from one at a time. Methods that log throw OutageError if they cannot.
class Ledger {
 public:
  explicit Ledger(LedgerOptions options);

  /// Call it before Start, whose record holds it.
  void SetLabel(LoaderLabel label) { label_ = std::move(label); }
  /// Opens the log, unless it is open, and writes the `start` record with the members of the JSON
  /// object `settings`. Call it before committing.
  void Start(const std::function<std::string()>& settings);

  /// Logs the step and moves past it. If the policy stops the run there, logs up to the cause,
  /// leaves the cursor, and throws PolicyError.
  void Commit(const StepPlan& step, const std::vector<SlotOutcome>& slots,
              Fingerprint fingerprint = kNoFingerprint);
  /// The fingerprint of a step's batch, from memory if this run took it, or else from `past`.
  [[nodiscard]] Fingerprint DeliveredAt(std::int64_t epoch, std::int64_t step,
                                        const PastStep* past) const;
  /// Logs findings that belong to no step.
  void Note(const Try& tried);
  /// Logs that the run stops, unless that is logged and no step has come since. `error` is the
  /// exception's type. It throws nothing, as the caller has the cause to throw.
  void NoteStop(std::string_view error, std::string_view message);
  /// Adds advice to the message of each stop by the action `fail`.
  void OfferAtFail(std::string advice) { advice_at_fail_ = std::move(advice); }
  /// Counts reads that no Try holds.
  void CountReads(const ReadCounts& reads);
  /// Has the epoch's totals name fields that were delivered with no look inside.
  void NoteUninspected(const std::vector<std::string>& fields);
  /// The same for the kinds of file in the manifest that no sample opened.
  void NoteUnopened(const std::vector<std::string>& kinds) {
    open_.unopened = {kinds.begin(), kinds.end()};
  }

  /// Turns to another epoch that is under way at the same time. The present one keeps its totals.
  void Visit(std::int64_t epoch);
  /// Writes the totals of the epoch so far, and moves to the start of `epoch`.
  void MoveTo(std::int64_t epoch, bool complete = false);
  /// Writes the totals of the epochs that were left unfinished.
  void Flush();

  [[nodiscard]] State Save();
  /// Throws SpecError if `state` is of another dataset or order.
  void Restore(const State& state);
  /// Records that a sampler gives the order, which ties saved states to this world size.
  void UseSampler() { state_.sampler_world_size = options_.loader.world_size; }

  /// Has the log say which order the sampler gave for the present epoch, so that a replay can tell.
  void NoteOrder(std::string digest) { open_.order = std::move(digest); }

  /// Empty while there is no log file.
  [[nodiscard]] std::string log_path() const { return log_ ? log_->path() : ""; }
  [[nodiscard]] const State& state() const { return state_; }
  [[nodiscard]] Stats& stats() { return stats_; }
  void Say(Severity severity, const std::string& message) const;

 private:
  // What no `epoch` record holds yet.
  struct OpenEpoch {
    Stats totals;
    std::int64_t steps = 0;
    std::string order;
    std::set<std::string> uninspected;
    std::set<std::string> unopened;
    // These two are kept here only while another epoch is visited.
    std::int64_t position = 0;
    std::int64_t rejected = 0;
  };

  std::optional<std::string> CommitSlot(const StepPlan& step, const SlotOutcome& slot,
                                        std::vector<Record>& records);
  [[nodiscard]] Record MakeRecord(const Finding& finding, const Candidate& candidate) const;
  [[nodiscard]] std::vector<SampleClass> ClassesOf(std::int64_t id) const;
  [[nodiscard]] std::string Words(Record record, std::string_view substitute) const;
  void Publish(const std::vector<Record>& records);
  void Write(const std::vector<std::string>& lines) const;
  [[nodiscard]] bool writes() const { return !options_.loader.log.empty() || options_.on_line; }
  void WriteTotals(bool complete);
  void NameTheRun();

  LedgerOptions options_;
  State state_;
  BudgetKeeper budget_;
  LossWatch losses_;
  LoaderLabel label_;
  Fingerprints fingerprints_;
  std::string advice_at_fail_;
  bool stopped_ = false;
  bool started_ = false;
  bool warned_of_manifest_ = false;
  std::optional<LogFile> log_;
  Stats stats_;
  OpenEpoch open_;
  std::map<std::int64_t, OpenEpoch> parked_;
  std::map<std::pair<Event, Reason>, int> announced_;
};

}  // namespace sureload
