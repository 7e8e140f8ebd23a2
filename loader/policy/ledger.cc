#include "loader/policy/ledger.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdio>
#include <nlohmann/json.hpp>

#include "loader/log/json_line.h"
#include "loader/log/wording.h"
#include "loader/policy/advice.h"
#include "os/console.h"
#include "os/fork.h"
#include "sureload/errors.h"
#include "values/text.h"

namespace sureload {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kAnnouncedPerKind = 3;

void CountRecord(const Record& record, Stats& stats) {
  switch (record.event) {
    case Event::kRejected:
      ++stats.rejected;
      ++stats.reasons[record.fault.reason];
      break;
    case Event::kRecovered: ++stats.recovered; break;
    case Event::kRepaired: ++stats.repaired; break;
    case Event::kKept: ++stats.kept; break;
    case Event::kRetried: ++stats.retried; break;
  }
}

Json Heading(const State& state, std::string_view event, int rank) {
  return RecordHeading(state.run, event, rank, state.epoch);
}

}  // namespace

Ledger::Ledger(LedgerOptions options)
    : options_(std::move(options)),
      state_{options_.loader.run, options_.dataset, options_.samples, options_.loader.seed,
             options_.loader.shuffle},
      budget_(options_.budget, options_.syntax),
      losses_({options_.samples, options_.budget, options_.syntax, options_.seen_one_in,
               options_.finds_sound_sample}) {}

void Ledger::NameTheRun() {
  if (!state_.run.empty()) return;
  const LoaderOptions& loader = options_.loader;
  state_.run = NameRun(options_.label,
                       fmt::format("{}|{}|{}|{}|{}", state_.dataset, state_.shuffle,
                                   loader.batch_size, loader.world_size, options_.launch),
                       loader.log, loader.rank, loader.world_size);
}

void Ledger::Start(const std::function<std::string()>& settings) {
  if (started_) return;
  NameTheRun();
  const LoaderOptions& loader = options_.loader;
  if (writes()) {
    Json start = Heading(state_, "start", loader.rank);
    start.update({{"position", state_.position},
                  {"version", SURELOAD_VERSION},
                  {"host", HostName()},
                  {"pid", ProcessId()},
                  {"world_size", loader.world_size},
                  {"batch_size", loader.batch_size},
                  {"shuffle", state_.shuffle},
                  {"seed", state_.seed},
                  {"drop_last", loader.drop_last},
                  {"sampler", state_.sampler_world_size > 0},
                  {"samples", state_.samples},
                  {"dataset", state_.dataset}});
    if (!label_.role.empty()) start["role"] = label_.role;
    if (!label_.made_at.empty()) start["made_at"] = label_.made_at;
    if (!label_.field_names.empty()) start["field_names"] = label_.field_names;
    start.update(Json::parse(settings()));
    if (!open_.order.empty()) start["order"] = open_.order;
    if (!loader.log.empty()) log_.emplace(loader.log, state_.run, loader.rank);
    Write({JsonLine(start)});
  }
  started_ = true;
}

std::vector<SampleClass> Ledger::ClassesOf(std::int64_t id) const {
  return options_.classes_of ? options_.classes_of(id) : std::vector<SampleClass>();
}

Record Ledger::MakeRecord(const Finding& finding, const Candidate& candidate) const {
  Record record{finding, state_.run, Timestamp(), options_.loader.rank, state_.epoch};
  record.attempt = candidate.attempt;
  record.id = candidate.id == Candidate::kNoSample ? -1 : candidate.id;
  if (candidate.id == Candidate::kNoSample) return record;
  record.name = options_.name_of(candidate.id);
  if (const std::vector<SampleClass> classes = ClassesOf(candidate.id); !classes.empty()) {
    record.class_name = classes[0].name;
    record.class_size = classes[0].size;
  }
  return record;
}

std::optional<std::string> Ledger::CommitSlot(const StepPlan& step, const SlotOutcome& slot,
                                              std::vector<Record>& records) {
  if (slot.tries.empty()) return budget_.Count(nullptr);
  for (std::size_t i = 0; i < slot.tries.size(); ++i) {
    const Try& tried = slot.tries[i];
    const auto add = [&](const Finding& finding) -> Record& {
      Record& record = records.emplace_back(MakeRecord(finding, tried.candidate));
      record.step = step.step;
      record.position = slot.position;
      return record;
    };
    for (const Finding& finding : tried.findings) add(finding);
    CountReads(tried.reads);
    if (tried.rejections.empty()) return budget_.Count(nullptr);

    Record& record = add(tried.rejections[0]);
    record.also.assign(tried.rejections.begin() + 1, tried.rejections.end());
    if (record.action == Action::kFail) {
      // Only where the user has not asked for the stop is there anything to advise.
      const std::string allow = advice_at_fail_.empty() || record.fault.reason != Reason::kNonFinite
                                    ? ""
                                    : HowToAllow({record}, options_.syntax);
      return fmt::format("stopped by the action `fail`: {}{}{}{}", Words(record, ""),
                         advice_at_fail_.empty() ? "" : "\n", advice_at_fail_, allow);
    }
    std::optional<std::string> spent = budget_.Count(&record);
    if (!spent) spent = losses_.Count(record, ClassesOf(record.id));
    if (spent) {
      record.action = Action::kFail;
      return spent;
    }
    if (i + 1 < slot.tries.size()) {
      record.substitute = slot.tries[i + 1].candidate.id;
    } else if (record.action == Action::kReplace) {
      record.action = Action::kFail;
      Tally tally;
      std::vector<Finding> all;
      for (const Try& each : slot.tries) tally.Add(all.emplace_back(each.rejections.at(0)));
      return fmt::format(
          "no good sample was found for epoch {}, step {}: {} tried, all rejected\n{}{}",
          step.epoch, step.step, slot.tries.size(), tally.ToString(),
          HowToAllow(all, options_.syntax));
    }
  }
  return std::nullopt;
}

void Ledger::Commit(const StepPlan& step, const std::vector<SlotOutcome>& slots,
                    Fingerprint fingerprint) {
  std::vector<Record> records;
  std::optional<std::string> stop;
  std::int64_t delivered = 0;
  for (const SlotOutcome& slot : slots) {
    stop = CommitSlot(step, slot, records);
    if (stop) break;
    delivered += slot.tries.empty() || slot.tries.back().rejections.empty() ? 1 : 0;
  }
  Publish(records);
  if (stop) {
    Flush();
    NoteStop("PolicyError", *stop);
    throw PolicyError(Printable(*stop + (log_ ? "\nThe log is " + log_->path() : "")));
  }
  for (Stats* stats : {&stats_, &open_.totals}) stats->delivered += delivered;
  ++open_.steps;
  fingerprints_.Add(step.epoch, step.step, fingerprint);
  stopped_ = false;
  state_.position = step.end;
  if (step.last) MoveTo(step.epoch + 1, true);
}

Fingerprint Ledger::DeliveredAt(std::int64_t epoch, std::int64_t step, const PastStep* past) const {
  const bool is_own = past == nullptr || past->start.run == state_.run;
  const Fingerprint kept = is_own ? fingerprints_.Of(epoch, step) : kNoFingerprint;
  return kept != kNoFingerprint || past == nullptr ? kept : past->fingerprint;
}

void Ledger::Note(const Try& tried) {
  std::vector<Record> records;
  for (const Finding& finding : tried.findings)
    records.push_back(MakeRecord(finding, tried.candidate));
  Publish(records);
}

void Ledger::NoteStop(std::string_view error, std::string_view message) {
  if (!writes() || std::exchange(stopped_, true)) return;
  try {
    Start([] { return "{}"; });
    Flush();
    Json record = Heading(state_, "stop", options_.loader.rank);
    record.update({{"error", error}, {"message", message}});
    Write({JsonLine(record)});
  } catch (const OutageError& unwritable) {
    if (message != unwritable.what())
      Say(Severity::kWarning, fmt::format("the stop is not in the log: {}", unwritable.what()));
  }
}

void Ledger::CountReads(const ReadCounts& reads) {
  for (Stats* stats : {&stats_, &open_.totals}) {
    stats->verified += reads.verified;
    stats->verified_once += reads.verified_once;
    stats->examined += reads.examined;
    stats->unverified += reads.unverified;
    stats->cache_hits += reads.cache_hits;
    stats->cache_misses += reads.cache_misses;
  }
}

void Ledger::NoteUninspected(const std::vector<std::string>& fields) {
  constexpr std::size_t kMostNamed = 100;
  for (const std::string& field : fields) {
    if (open_.uninspected.size() < kMostNamed) open_.uninspected.insert(field);
  }
}

void Ledger::Write(const std::vector<std::string>& lines) const {
  if (log_) log_->Write(fmt::format("{}\n", fmt::join(lines, "\n")));
  if (options_.on_line) std::ranges::for_each(lines, options_.on_line);
}

std::string Ledger::Words(Record record, std::string_view substitute) const {
  record.field = ShownField(record.field, label_.field_names);
  for (Finding& other : record.also) other.field = ShownField(other.field, label_.field_names);
  return Describe(record, substitute);
}

void Ledger::Publish(const std::vector<Record>& records) {
  if (records.empty()) return;
  if (writes()) {
    std::vector<std::string> lines;
    for (const Record& record : records) lines.push_back(record.ToJson());
    Write(lines);
  }
  for (const Record& record : records) {
    for (Stats* stats : {&stats_, &open_.totals}) CountRecord(record, *stats);
    if (options_.loader.on_record) options_.loader.on_record(record);
    int& announced = announced_[{record.event, record.fault.reason}];
    if (announced == kAnnouncedPerKind || record.action == Action::kFail) continue;
    std::string message =
        Words(record, record.substitute ? options_.name_of(*record.substitute) : "");
    if (++announced == kAnnouncedPerKind) {
      message += fmt::format("\n  (more `{}` faults will {})", Name(record.fault.reason),
                             log_ ? "go only to " + log_->path() : "only be counted");
    }
    Say(Severity::kWarning, message);
  }
}

void Ledger::WriteTotals(bool complete) {
  const Stats totals = std::exchange(open_.totals, {});
  const std::int64_t steps = std::exchange(open_.steps, 0);
  const std::set<std::string> uninspected = std::exchange(open_.uninspected, {});
  const std::set<std::string> unopened = std::exchange(open_.unopened, {});
  const bool eventful =
      totals.rejected + totals.recovered + totals.repaired + totals.kept + totals.retried > 0;
  if (steps == 0 && !eventful) return;
  if (writes()) {
    Json record = Heading(state_, "epoch", options_.loader.rank);
    record.update({{"complete", complete},
                   {"position", state_.position},
                   {"steps", steps},
                   {"delivered", totals.delivered},
                   {"rejected", totals.rejected},
                   {"recovered", totals.recovered},
                   {"repaired", totals.repaired},
                   {"kept", totals.kept},
                   {"retried", totals.retried},
                   {"verified", totals.verified},
                   {"examined", totals.examined},
                   {"unverified", totals.unverified},
                   {"reasons", Json::object()}});
    for (const auto& [reason, count] : totals.reasons)
      record["reasons"][std::string(Name(reason))] = count;
    if (totals.cache_hits + totals.cache_misses > 0)
      record.update({{"cache_hits", totals.cache_hits}, {"cache_misses", totals.cache_misses}});
    if (totals.verified_once > 0) record["verified_once"] = totals.verified_once;
    if (!uninspected.empty()) record["uninspected"] = uninspected;
    if (!unopened.empty()) record["unopened"] = unopened;
    if (!open_.order.empty()) record["order"] = open_.order;
    if (const std::string digits = fingerprints_.Digits(state_.epoch, steps); !digits.empty())
      record["fingerprints"] = digits;
    Write({JsonLine(record)});
  }
  if (complete)
    Say(eventful ? Severity::kWarning : Severity::kInfo,
        fmt::format("epoch {}: {}; {}{}{}{}", state_.epoch, Describe(totals),
                    DescribeReads(totals.verified, totals.verified_once, totals.examined,
                                  totals.unverified),
                    DescribeUnopened(unopened), DescribeCache(totals),
                    DescribeUninspected(uninspected)));
  if (!options_.manifest.empty() && totals.delivered > 0 &&
      stats_.verified + stats_.verified_once == 0 && !std::exchange(warned_of_manifest_, true)) {
    Say(Severity::kWarning,
        fmt::format("the manifest {} has verified nothing: {}", options_.manifest,
                    stats_.unverified > 0 ? "the files that were read are not in it, or the "
                                            "program changes them; is it of this folder?"
                                          : "no sample was seen to read a file"));
  }
}

void Ledger::Visit(std::int64_t epoch) {
  if (epoch == state_.epoch) return;
  open_.position = state_.position;
  open_.rejected = budget_.StartEpoch();
  parked_[state_.epoch] = std::exchange(open_, {});
  if (auto parked = parked_.extract(epoch)) open_ = std::move(parked.mapped());
  state_.epoch = epoch;
  state_.position = open_.position;
  budget_.StartEpoch(open_.rejected);
}

void Ledger::Flush() {
  const std::int64_t present = state_.epoch;
  WriteTotals(false);
  std::vector<std::int64_t> others;
  for (const auto& [epoch, open] : parked_) others.push_back(epoch);
  for (const std::int64_t epoch : others) {
    Visit(epoch);
    WriteTotals(false);
  }
  Visit(present);
  parked_.clear();
}

void Ledger::MoveTo(std::int64_t epoch, bool complete) {
  complete ? WriteTotals(true) : Flush();
  const std::string order = open_.order;
  Visit(epoch);
  std::erase_if(parked_, [](const auto& parked) { return parked.second.steps == 0; });
  state_.position = 0;
  if (open_.steps > 0) return;
  open_.order = order;
  budget_.StartEpoch();
}

State Ledger::Save() {
  NameTheRun();
  return state_;
}

void Ledger::Restore(const State& state) {
  if (state.dataset != state_.dataset || state.samples != state_.samples) {
    throw SpecError(fmt::format(
        "the saved state is of another dataset: it had {}, and this one has {}{}; restore the "
        "samples, table and exclude list that it had, or start an epoch afresh",
        Count(state.samples, "sample"), state_.samples,
        state.samples == state_.samples ? " with other names or order" : ""));
  }
  if (state.position > 0 && state.shuffle != state_.shuffle) {
    throw SpecError(fmt::format(
        "the state was saved with shuffle={}, so its position means nothing in this order",
        state.shuffle));
  }
  if (state.position > 0 && state.sampler_world_size != state_.sampler_world_size) {
    throw SpecError(
        state.sampler_world_size == 0
            ? "the state was saved without a sampler, but this loader has one"
            : fmt::format(
                  "the state was saved mid-epoch with a sampler on {}; resuming needs the same",
                  Count(state.sampler_world_size, "rank")));
  }
  Flush();
  if (state.seed != state_.seed)
    Say(Severity::kInfo,
        fmt::format("resuming with the saved seed {}, not {}", state.seed, state_.seed));
  if (options_.loader.run.empty()) state_.run = state.run;
  state_.seed = state.seed;
  state_.epoch = state.epoch;
  state_.position = state.position;
  budget_ = BudgetKeeper(options_.budget, options_.syntax);
  fingerprints_.Clear();
  started_ = false;
  log_.reset();
}

void Ledger::Say(Severity severity, const std::string& message) const {
  const LoaderOptions& loader = options_.loader;
  const std::string text =
      Printable(loader.world_size > 1 ? fmt::format("rank {}: {}", loader.rank, message) : message);
  if (loader.on_message) return loader.on_message(severity, text);
  std::fputs(fmt::format("sureload: {}\n", text).c_str(), stderr);
}

}  // namespace sureload
