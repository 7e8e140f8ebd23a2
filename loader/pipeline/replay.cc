#include "loader/pipeline/replay.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>

#include "loader/log/json_line.h"
#include "loader/log/wording.h"
#include "sureload/errors.h"
#include "values/names.h"

namespace sureload {

namespace {

bool ChangedSince(const std::string& path, const std::string& time) {
  if (path.empty() || !std::filesystem::is_regular_file(path)) return false;
  return Timestamp(LocalFileSystem()->Open(path, Cache::kUse)->modified().value()) > time;
}

}  // namespace

Finding ToFinding(const LogEntry& entry) {
  return {.event = FromName<Event>(entry.event).value_or(Event::kRejected),
          .field = entry.field,
          .path = entry.path,
          .shard = entry.shard,
          .fault = {FromName<Reason>(entry.reason).value_or(Reason::kCustom), entry.message},
          .action = FromName<Action>(entry.action)};
}

Replay::Replay(Dataset& dataset, Plan plan, const PastStep* past, const Options& options)
    : dataset_(dataset),
      plan_(std::move(plan)),
      past_(past != nullptr ? std::optional(*past) : std::nullopt),
      options_(options),
      loader_(dataset, options.threads, {.cache = SampleLoader::Caching::kIgnore}) {
  if (options.learn) learner_.emplace(dataset, loader_, options.batched);
}

const LogEntry* Replay::Logged(std::int64_t position, const Candidate& candidate) const {
  if (!past_) return nullptr;
  const auto entry = std::ranges::find_if(past_->faults, [&](const LogEntry& each) {
    return each.event == Name(Event::kRejected) && each.position == position &&
           each.attempt == candidate.attempt;
  });
  return entry == past_->faults.end() ? nullptr : &*entry;
}

void Replay::Witness(const Sample& sample) {
  const std::scoped_lock lock(mutex_);
  for (const Sample::FileState& file : sample.files) {
    const FileRead& read = file.read;
    if (!past_ || !read.modified || Timestamp(*read.modified) <= past_->began) continue;
    // A checksum that is as old as the run says more than a file's time does.
    if (read.verified() && !ChangedSince(dataset_.spec.manifest, past_->began)) continue;
    changes_.insert(fmt::format("{} was changed or replaced at {}, after that epoch began",
                                read.path, Timestamp(*read.modified)));
  }
}

void Replay::Start() {
  job_ = std::make_shared<StepJob>(dataset_, loader_, plan_, 0, options_.never_empty);
  const auto verdict = [this](std::int64_t position, const Candidate& candidate) {
    const LogEntry* entry = Logged(position, candidate);
    return entry != nullptr ? std::optional(ToFinding(*entry)) : std::nullopt;
  };
  job_->Supervise(verdict, [this](const Sample& sample) { Witness(sample); });
  job_->Start([this] { finished_.set_value(); });
}

void Replay::CompareRemedies(std::int64_t position, const Try& tried) {
  std::multiset<std::string> then;
  std::multiset<std::string> now;
  const auto add = [](const Finding& finding, std::multiset<std::string>& all) {
    if (finding.event != Event::kRecovered)
      all.insert(fmt::format("{} {} for {}", finding.field, Name(finding.event),
                             Name(finding.fault.reason)));
  };
  for (const LogEntry& entry : past_->faults) {
    if (entry.position == position && entry.attempt == tried.candidate.attempt)
      add(ToFinding(entry), then);
  }
  for (const Finding& finding : tried.findings) add(finding, now);
  if (then == now || !past_->reached) return;
  differs_ = true;
  const auto words = [](const std::multiset<std::string>& all) {
    return all.empty() ? "nothing mended" : fmt::format("{}", fmt::join(all, ", "));
  };
  changes_.insert(fmt::format("sample {} had {} then, and has {} now",
                              dataset_.index.Name(tried.candidate.id), words(then), words(now)));
}

void Replay::Compare() {
  for (const SlotOutcome& slot : result().slots) {
    for (const Try& tried : slot.tries) {
      const LogEntry* entry = Logged(slot.position, tried.candidate);
      if (entry != nullptr && entry->id != tried.candidate.id) {
        throw SpecError(
            fmt::format("the log has sample {} at position {}, but this order has {}; the order is "
                        "not reproducible",
                        entry->id, slot.position, tried.candidate.id));
      }
      if (!past_ || entry != nullptr) continue;
      if (tried.rejections.empty()) {
        CompareRemedies(slot.position, tried);
        continue;
      }
      differs_ = true;
      changes_.insert(fmt::format("sample {} passed then, but not now: {}",
                                  dataset_.index.Name(tried.candidate.id),
                                  Describe(tried.rejections[0])));
    }
  }
  const Fingerprint built = result().fingerprint;
  if (options_.delivered != kNoFingerprint && built != options_.delivered &&
      !std::exchange(differs_, true)) {
    changes_.insert(fmt::format(
        "the batch differs from the one that was delivered: {}a file has changed, or storage gave "
        "other bytes then",
        dataset_.map ? "the `map` function keeps a state or a generator of its own, " : ""));
  }
  if (past_ && ChangedSince(dataset_.spec.samples, past_->start.time))
    changes_.insert(
        fmt::format("the sample table {} was changed after the run began", dataset_.spec.samples));
}

bool Replay::Advance(std::chrono::nanoseconds timeout) {
  if (learner_ && !learner_->Advance(timeout)) return false;
  learner_.reset();
  if (!job_) Start();
  if (finish_.wait_for(timeout) != std::future_status::ready) return false;
  if (result().error) std::rethrow_exception(result().error);
  Compare();
  return true;
}

}  // namespace sureload
