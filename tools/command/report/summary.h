#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <numeric>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "loader/log/log_entry.h"
#include "loader/policy/ledger.h"
#include "sureload/record.h"
#include "values/names.h"

namespace sureload {

/// How many faults there were of each Event.
struct EventCounts {
  std::array<std::int64_t, kNamesOf<Event>.size()> counts{};

  std::int64_t& operator[](Event event) { return counts.at(PlaceOf(event)); }
  std::int64_t operator[](Event event) const { return counts.at(PlaceOf(event)); }
  [[nodiscard]] std::int64_t total() const {
    return std::accumulate(counts.begin(), counts.end(), std::int64_t{0});
  }
};

/// Counts in a bounded number of bins, which grow wider as larger values come.
struct Histogram {
  std::int64_t width = 1;
  std::vector<std::int64_t> bins;

  void Add(std::int64_t value, std::int64_t count = 1);
};

/// How far one rank of a run came.
struct RankEnd {
  /// Of its latest record.
  std::string time;
  std::int64_t epoch = 0;
  /// Whether that record ends a whole epoch.
  bool complete = false;
  /// Its last `stop` record, and when it last wrote that it had taken steps.
  std::optional<LogEntry> stop;
  std::string progressed;
};

struct RunSummary {
  LogEntry start;
  std::string root;
  std::map<std::int64_t, RankEnd> ranks;
  /// When the last process began that took any step.
  std::string resumed;
  std::int64_t last_epoch = 0;
  std::int64_t delivered = 0;
  /// Unset for a release that did not count them.
  std::optional<ReadCounts> reads;
  std::set<std::string> uninspected;
  std::set<std::string> unopened;
  /// Empty if it had none.
  std::string manifest;
  EventCounts events;
  /// Over the steps of all epochs or, for `check`, over the samples' ids.
  Histogram rejections;
  std::int64_t steps_per_epoch = 0;
  /// Where and why the policy stopped it, unless it went on from there.
  std::string stop;
  std::pair<std::int64_t, std::int64_t> stop_place;
  /// The first few `diagnosis` records.
  std::vector<LogEntry> diagnoses;
  /// For each epoch, the share of the ranks that finished it.
  std::map<std::int64_t, double> finished;

  /// The `stop` records that it never went on from, the earliest first.
  [[nodiscard]] std::vector<const LogEntry*> Stops() const;
  /// The first epoch whose end is lacking on some rank, where that rank's log ends.
  [[nodiscard]] std::optional<std::int64_t> IncompleteEpoch() const;
};

/// What a file was found to be when it was looked at again.
enum class Present : std::uint8_t {
  kNotSeen,
  kDamaged,
  kSound,
  /// It is sound, and its field still cannot take it.
  kUnfit,
};

/// All that the log says of one file, or of one sample's field where no file is to blame.
struct FileSummary {
  std::string path;
  std::string shard;
  std::string name;
  std::string field;
  /// Of the last fault that was not recovered, if there is one.
  std::string reason;
  std::string message;
  /// Of the records that passed the filters.
  EventCounts events;
  /// The run and epoch of that fault, and how many epochs had one.
  std::size_t run = 0;
  std::int64_t epoch = -1;
  std::int64_t epochs = 0;
  bool recovered_since = false;
  /// A sample used only a part of it.
  bool partial = false;
  /// What the sample read, where no file is to blame.
  std::string files;
  /// When that fault was logged.
  std::string time;
  Present present = Present::kNotSeen;

  /// Whether its only fault is that it gave other bytes than before, with no checksum to say which.
  [[nodiscard]] bool read_in_two_ways() const;
  [[nodiscard]] std::string label() const;
  [[nodiscard]] std::string folder() const;
};

struct ClassSummary {
  std::int64_t size = 0;
  /// The most samples that it lost in one epoch.
  std::int64_t lost = 0;
  std::int64_t epoch = -1;
  std::int64_t lost_in_epoch = 0;
};

/// Where a fault lies, as far as the log and a second look at the file show.
enum class Cause : std::uint8_t {
  kFile,
  /// Other samples may load from the file.
  kPart,
  kStorage,
  /// A rule, a step or a limit refused the file, and nothing shows that it is damaged.
  kRefused,
  /// The file is back, or has been restored.
  kMended,
  kUnknown,
};

/// Whether only damage to a file gives that reason, if the spec suits the file.
bool SuggestsDamage(std::string_view reason);

/// What a log comes to. Its memory grows with the distinct files, and not with the records.
class Summary {
 public:
  /// Takes records in LogReader's order. One that is not `shown` is counted nowhere, but is still
  /// evidence of whether a fault lasted.
  void Add(const LogEntry& entry, const LogEntry& start, bool shown);

  /// Whether the storage is to blame and not the file, which has loaded since or is likely to.
  [[nodiscard]] bool IsTransient(const FileSummary& file) const;
  [[nodiscard]] Cause CauseOf(const FileSummary& file) const;
  /// Those with a record that was shown: the most rejected first, then by name.
  /// Valid until the next Add.
  [[nodiscard]] const std::vector<const FileSummary*>& Files() const;
  /// Has `look` say what each of those is like now that the log holds to be damaged.
  void Revise(const std::function<Present(const FileSummary&)>& look);

  std::vector<RunSummary> runs;
  std::map<std::string, std::int64_t> reasons;
  std::map<std::string, std::int64_t> fields;
  /// By run, then name.
  std::map<std::pair<std::size_t, std::string>, ClassSummary> classes;
  /// Recoveries, timeouts and I/O errors.
  std::map<std::string, std::int64_t> hosts;
  /// Rejections and recoveries, by minutes since 1970.
  std::map<std::int64_t, std::int64_t> minutes;

 private:
  std::size_t RunOf(const LogEntry& start);
  void AddFile(const LogEntry& entry, Event event, std::size_t run, bool shown);
  void AddRejection(const LogEntry& entry, const LogEntry& start, std::size_t run);

  std::unordered_map<std::string, std::size_t> run_by_name_;
  std::unordered_map<std::string, FileSummary> files_;
  mutable std::optional<std::vector<const FileSummary*>> sorted_;
};

}  // namespace sureload
