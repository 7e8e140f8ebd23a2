#include "tools/command/report/summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>
#include <optional>
#include <string_view>
#include <tuple>

#include "loader/io/retry.h"
#include "loader/log/wording.h"
#include "values/names.h"
#include "values/text.h"

namespace sureload {
namespace {

std::optional<std::int64_t> MinuteOf(std::string_view time) {
  std::array<int, 5> parts{};
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const auto part = time.size() < 16
                          ? std::nullopt
                          : ParseInteger(i == 0 ? time.substr(0, 4) : time.substr(2 + 3 * i, 2));
    if (!part) return std::nullopt;
    parts.at(i) = static_cast<int>(*part);
  }
  const std::chrono::sys_days day = std::chrono::year(parts[0]) / parts[1] / parts[2];
  return (day.time_since_epoch().count() * std::int64_t{24} + parts[3]) * 60 + parts[4];
}

bool BlamesStorage(std::string_view reason, std::string_view message) {
  if (reason != Name(Reason::kUnreadable)) return reason == Name(Reason::kTimeout);
  return std::ranges::none_of(kLastingErrors, [&](int code) {
    return message.ends_with(std::generic_category().message(code));
  });
}

void NoteEnd(const LogEntry& entry, const LogEntry& start, RunSummary& run) {
  RankEnd& end = run.ranks[entry.rank];
  if (entry.time >= end.time) {
    end.time = entry.time;
    end.epoch = entry.epoch;
    end.complete = entry.event == "epoch" && entry.complete;
  }
  if (entry.event == "stop" && (!end.stop || entry.time >= end.stop->time)) end.stop = entry;
  if (entry.event != "epoch" || entry.steps == 0) return;
  end.progressed = std::max(end.progressed, entry.time);
  run.resumed = std::max(run.resumed, start.time);
}

}  // namespace

bool SuggestsDamage(std::string_view reason) {
  return ListsWord(
      "missing unreadable timeout checksum empty wrong_format truncated corrupt exception crash",
      reason);
}

std::vector<const LogEntry*> RunSummary::Stops() const {
  std::vector<const LogEntry*> stops;
  for (const auto& [rank, end] : ranks) {
    if (end.stop && end.stop->time >= std::max(end.progressed, resumed))
      stops.push_back(&*end.stop);
  }
  std::ranges::stable_sort(stops, {}, &LogEntry::time);
  return stops;
}

std::optional<std::int64_t> RunSummary::IncompleteEpoch() const {
  std::optional<std::int64_t> first;
  // A check that finds nothing writes no `epoch` record.
  if (start.loader == "check") return first;
  for (const auto& [rank, end] : ranks) {
    // A resume may have fewer ranks.
    if (!end.complete && end.time >= resumed)
      first = std::min(first.value_or(end.epoch), end.epoch);
  }
  return first;
}

bool FileSummary::read_in_two_ways() const {
  return reason == Name(Reason::kChecksum) &&
         (message.starts_with("has read differently before") ||
          message.starts_with("differs from what an earlier read"));
}

void Histogram::Add(std::int64_t value, std::int64_t count) {
  constexpr std::int64_t kMostBins = 128;
  if (value < 0) return;
  for (; value / width >= kMostBins; width *= 2) {
    std::vector<std::int64_t> wider((bins.size() + 1) / 2);
    for (std::size_t i = 0; i < bins.size(); ++i) wider[i / 2] += bins[i];
    bins = std::move(wider);
  }
  bins.resize(std::max(std::ssize(bins), value / width + 1));
  bins[value / width] += count;
}

std::string FileSummary::label() const {
  if (!path.empty()) return Where(shard, path);
  return "sample " + name + (files.empty() ? "" : ", which read " + files);
}

std::string FileSummary::folder() const {
  if (!shard.empty()) return shard;
  const std::size_t slash = path.rfind('/');
  return slash == std::string::npos ? "" : path.substr(0, slash);
}

std::size_t Summary::RunOf(const LogEntry& start) {
  const auto [found, added] = run_by_name_.try_emplace(start.run, runs.size());
  if (added) {
    RunSummary& run = runs.emplace_back(RunSummary{start});
    const auto settings = nlohmann::json::parse(start.line);
    const nlohmann::json::json_pointer root("/spec/root");
    if (settings.contains(root) && settings[root].is_string()) run.root = settings[root];
    for (const char* key : {"/spec/manifest", "/manifest"}) {
      const nlohmann::json::json_pointer manifest(key);
      if (settings.contains(manifest) && settings[manifest].is_string())
        run.manifest = settings[manifest];
    }
    const std::int64_t global = start.batch_size * start.world_size;
    run.steps_per_epoch =
        std::max<std::int64_t>((start.samples + (start.drop_last ? 0 : global - 1)) / global, 1);
  }
  return found->second;
}

void Summary::AddFile(const LogEntry& entry, Event event, std::size_t run, bool shown) {
  const std::string field = ShownField(entry.field, runs[run].start.field_names);
  const std::string key = entry.path.empty() ? fmt::format("{}\n{}\n{}", runs[run].start.dataset,
                                                           entry.name, entry.field)
                          : entry.id < 0 && entry.name.empty()
                              ? fmt::format("{}\n{}\n{}", runs[run].root, entry.path, entry.message)
                              : fmt::format("{}\n{}", runs[run].root, entry.path);
  const auto [found, added] = files_.try_emplace(key);
  FileSummary& file = found->second;
  if (added)
    file = {entry.path, entry.shard, entry.name, field, entry.reason, entry.message, {}, run};
  if (shown) ++file.events[event];
  file.files = entry.files;
  file.recovered_since = event == Event::kRecovered;
  if (file.recovered_since) return;
  file.partial |= entry.partial;
  file.epochs += std::pair(run, entry.epoch) != std::pair(file.run, file.epoch) ? 1 : 0;
  file.run = run;
  file.epoch = entry.epoch;
  file.reason = entry.reason;
  file.message = entry.message;
  file.time = entry.time;
}

void Summary::AddRejection(const LogEntry& entry, const LogEntry& start, std::size_t index) {
  RunSummary& run = runs[index];
  ++reasons[entry.reason];
  if (!entry.field.empty()) ++fields[ShownField(entry.field, start.field_names)];
  if (start.loader == "check") {
    run.rejections.Add(entry.id);
  } else if (const double step =
                 static_cast<double>(entry.epoch) * static_cast<double>(run.steps_per_epoch) +
                 static_cast<double>(entry.step.value_or(0));
             step < 0x1p53) {
    run.rejections.Add(static_cast<std::int64_t>(step));
  }
  // A substitute that is rejected takes nothing from its class that its own turn did not.
  if (entry.class_name.empty() || entry.attempt > 0) return;
  ClassSummary& kind = classes[{index, entry.class_name}];
  kind.size = std::max<std::int64_t>(entry.class_size, 1);
  if (std::exchange(kind.epoch, entry.epoch) != entry.epoch) kind.lost_in_epoch = 0;
  kind.lost = std::min(std::max(kind.lost, ++kind.lost_in_epoch), kind.size);
}

void Summary::Add(const LogEntry& entry, const LogEntry& start, bool shown) {
  sorted_.reset();
  const std::size_t index = RunOf(start);
  RunSummary& run = runs[index];
  if (entry.event == "diagnosis") {
    constexpr std::size_t kMostKept = 64;
    if (shown && run.diagnoses.size() < kMostKept) run.diagnoses.push_back(entry);
    return;
  }
  NoteEnd(entry, start, run);
  run.last_epoch = std::max(run.last_epoch, entry.epoch);
  const std::pair place(entry.epoch, entry.position.value_or(0));
  if (entry.event == "epoch") {
    if (shown && __builtin_add_overflow(run.delivered, entry.delivered, &run.delivered))
      run.delivered = 0;
    if (shown && entry.counts_reads) {
      ReadCounts& reads = run.reads ? *run.reads : run.reads.emplace();
      const auto add = [](std::int64_t& total, std::int64_t count) {
        if (__builtin_add_overflow(total, count, &total)) total = 0;
      };
      add(reads.verified, entry.verified);
      add(reads.verified_once, entry.verified_once);
      add(reads.examined, entry.examined);
      add(reads.unverified, entry.unverified);
    }
    run.uninspected.insert(entry.uninspected.begin(), entry.uninspected.end());
    run.unopened.insert(entry.unopened.begin(), entry.unopened.end());
    if (entry.complete) run.finished[entry.epoch] += 1.0 / static_cast<double>(start.world_size);
    if (entry.rank == 0 && start.time > run.start.time && place > run.stop_place && entry.steps > 0)
      run.stop.clear();
    if (start.loader != "check" && entry.steps > 0 && entry.epoch < (1 << 20) &&
        run.steps_per_epoch < (std::int64_t{1} << 32))
      run.rejections.Add(entry.epoch * run.steps_per_epoch +
                             (place.second - 1) / (start.batch_size * start.world_size),
                         0);
  }
  const auto event = FromName<Event>(entry.event);
  if (!event) return;
  AddFile(entry, *event, index, shown);
  for (const LogEntry& other : FurtherFaults(entry)) AddFile(other, *event, index, shown);
  if (entry.action == Name(Action::kFail) && entry.step) {
    run.stop = fmt::format("stopped by its policy in epoch {}, at step {} of rank {}: {}",
                           entry.epoch, *entry.step, entry.rank,
                           Describe(ShownField(entry.field, start.field_names),
                                    Where(entry.shard, entry.path), entry.message));
    run.stop_place = place;
  }
  if (!shown) return;
  ++run.events[*event];
  if (event == Event::kRejected) AddRejection(entry, start, index);
  if (event == Event::kRecovered || BlamesStorage(entry.reason, entry.message)) ++hosts[start.host];
  const bool timed = event == Event::kRejected || event == Event::kRecovered;
  if (const auto minute = timed ? MinuteOf(entry.time) : std::nullopt) ++minutes[*minute];
}

bool Summary::IsTransient(const FileSummary& file) const {
  if (file.recovered_since || file.read_in_two_ways()) return true;
  // A shard's own damage is logged once, at the start.
  if (file.name.empty()) return false;
  if (file.epochs == 1 && BlamesStorage(file.reason, file.message)) return true;
  // A whole epoch without the fault shows that it has passed, if every epoch meets every sample.
  const RunSummary& run = runs[file.run];
  int needed = run.start.drop_last ? 2 : 1;
  if (run.start.sampler) needed = 10;
  for (auto epoch = run.finished.upper_bound(file.epoch); epoch != run.finished.end() && needed > 0;
       ++epoch)
    needed -= epoch->second > 1 - 1e-9 ? 1 : 0;
  return needed == 0;
}

Cause Summary::CauseOf(const FileSummary& file) const {
  if (file.path.empty()) return Cause::kUnknown;
  // A random step may refuse a file in one epoch and take it in the next.
  const bool refused = !SuggestsDamage(file.reason) || file.present == Present::kUnfit;
  if (refused && !file.recovered_since) return Cause::kRefused;
  if (IsTransient(file)) return Cause::kStorage;
  if (file.present == Present::kSound) return Cause::kMended;
  return file.partial ? Cause::kPart : Cause::kFile;
}

void Summary::Revise(const std::function<Present(const FileSummary&)>& look) {
  std::unordered_map<const FileSummary*, Present> found;
  for (const FileSummary* file : Files()) {
    const Cause cause = CauseOf(*file);
    // A shard's own damage has no sample's name.
    if ((cause == Cause::kFile || cause == Cause::kPart) && !file->name.empty())
      found[file] = look(*file);
  }
  for (auto& [key, file] : files_) {
    if (const auto seen = found.find(&file); seen != found.end()) file.present = seen->second;
  }
}

const std::vector<const FileSummary*>& Summary::Files() const {
  if (sorted_) return *sorted_;
  std::vector<const FileSummary*>& shown = sorted_.emplace();
  for (const auto& [key, file] : files_) {
    if (file.events.total() > 0) shown.push_back(&file);
  }
  std::ranges::sort(shown, {}, [](const FileSummary* file) {
    return std::tuple<std::int64_t, const std::string&, const std::string&, const std::string&>(
        -file->events[Event::kRejected], file->path, file->name, file->message);
  });
  return shown;
}

}  // namespace sureload
