#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "loader/log/log_entry.h"
#include "sureload/progress.h"
#include "sureload/record.h"

// Findings as people read them. File names in the results are not yet made Printable. No URL in
// them has its login or its query.

namespace sureload {

/// A path, after its shard if it has one, as in "train-003.tar:0039.bin".
std::string Where(const std::string& shard, const std::string& path);

/// Which loader a `start` record is of, as in "the validation loader, made at train.py:42", or "".
std::string DescribeLoader(const LogEntry& start);
/// The run's name, with that after it.
std::string DescribeRun(const LogEntry& start);
/// A field of a tuple by its name too, as in "target.boxes (1.boxes)". Rules go by the place.
std::string ShownField(const std::string& field, const std::vector<std::string>& names);

/// As in "points: town04/lidar/0039.bin is a Git LFS pointer, not data; run `git lfs pull`".
std::string Describe(const Finding& finding);
std::string Describe(std::string_view field, std::string_view path, const std::string& message);
/// Two lines: what was done to which sample and when, then the finding.
std::string Describe(const Record& record, std::string_view substitute_name);
/// As in "61 delivered, 3 rejected (2 truncated, 1 missing), 1 recovered".
std::string Describe(const Stats& stats);
/// As in "reads: 60 verified by checksum, 3 examined by a codec, 1 neither".
std::string DescribeReads(std::int64_t verified, std::int64_t verified_once, std::int64_t examined,
                          std::int64_t unverified);
/// For a manifest's files of kinds that no sample opened. Empty, or it starts with a semicolon.
std::string DescribeUnopened(const std::set<std::string>& kinds);
/// Empty without a decoded cache; otherwise it follows that.
std::string DescribeCache(const Stats& stats);
/// As in "; not inspected: graph.handle", or "".
std::string DescribeUninspected(const std::set<std::string>& fields);

/// Counts findings by event and reason, and keeps a few examples of each.
class Tally {
 public:
  void Add(const Finding& finding);
  [[nodiscard]] bool empty() const { return groups_.empty(); }
  /// Indented lines, commonest first.
  [[nodiscard]] std::string ToString() const;

 private:
  struct Group {
    std::int64_t count = 0;
    std::vector<std::string> examples;
  };
  std::map<std::pair<Event, Reason>, Group> groups_;
};

}  // namespace sureload
