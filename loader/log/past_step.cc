#include "loader/log/past_step.h"

#include <algorithm>
#include <utility>

#include "loader/log/log_reader.h"

namespace sureload {
namespace {

struct Opened {
  LogEntry start;
  LogCursor cursor;
};

std::vector<Opened> OpenAll(const std::string& log) {
  std::vector<Opened> files;
  for (const std::string& path : ListLogFiles(log)) {
    LogCursor cursor(path);
    if (auto start = cursor.Next(); start && start->event == "start")
      files.push_back({std::move(*start), std::move(cursor)});
  }
  std::ranges::stable_sort(files, {}, [](const Opened& file) { return file.start.time; });
  return files;
}

// A file is a series of passes, each ended by an `epoch` record but perhaps the last.
void Search(Opened& file, std::int64_t epoch, std::int64_t step, std::optional<PastStep>& best) {
  const LogEntry& start = file.start;
  const std::int64_t global = start.batch_size * start.world_size;
  const std::int64_t resumed = start.position.value_or(0);
  if (step > (std::int64_t{1} << 61) / global) return;
  // A resume with another batch size shifts the steps of its epoch.
  const std::int64_t position = step * global + (epoch == start.epoch ? resumed % global : 0);
  PastStep pass{start, position, {}, start.time, epoch == start.epoch ? start.order : ""};
  std::pair<std::int64_t, std::int64_t> at = {start.epoch, resumed};
  bool halted = false;
  while (const auto entry = file.cursor.Next()) {
    if (entry->step && entry->epoch == epoch) {
      pass.reached |= *entry->step >= step && std::pair(epoch, position) >= at;
      if (entry->step == step) pass.faults.push_back(*entry);
      pass.stopped |= entry->step == step && entry->action == "fail";
    }
    halted = entry->event == "stop" || (entry->event == "epoch" && !entry->complete);
    if (entry->event != "epoch") continue;
    const std::int64_t end = entry->position.value_or(0);
    const std::int64_t back = (end - position - 1) / global;
    const bool covered = entry->epoch == epoch && position < end && back < entry->steps;
    if (covered || pass.stopped) {
      best = pass;
      best->reached = true;
      best->order = entry->order;
      if (covered) best->fingerprint = FingerprintIn(entry->fingerprints, back);
    }
    pass = {start, position, {}, entry->time};
    at = entry->complete ? std::pair(entry->epoch + 1, std::int64_t{0})
                         : std::pair(entry->epoch, end);
  }
  const bool possible = !halted && at.first == epoch && position >= at.second;
  if (pass.reached || pass.stopped || (possible && !(best && best->reached))) best = pass;
}

}  // namespace

std::vector<LogEntry> ReadStarts(const std::string& log) {
  std::vector<LogEntry> starts;
  for (Opened& file : OpenAll(log)) starts.push_back(std::move(file.start));
  return starts;
}

std::optional<PastStep> FindStep(const std::string& log,
                                 const std::function<bool(const LogEntry&)>& wanted,
                                 std::int64_t epoch, std::int64_t step) {
  std::optional<PastStep> best;
  for (Opened& file : OpenAll(log)) {
    if (wanted(file.start)) Search(file, epoch, step, best);
  }
  return best;
}

void ForEachFault(const std::string& log, const std::function<bool(const LogEntry&)>& wanted,
                  const std::function<void(const LogEntry&)>& visit) {
  for (Opened& file : OpenAll(log)) {
    if (!wanted(file.start)) continue;
    while (const auto entry = file.cursor.Next()) {
      if (entry->is_fault()) visit(*entry);
    }
  }
}

}  // namespace sureload
