#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "loader/log/log_entry.h"

namespace sureload {

/// Reads one log file in order. It holds no descriptor between reads, so thousands can be open.
class LogCursor {
 public:
  explicit LogCursor(std::string path) : path_(std::move(path)) {}

  /// The next record, or nothing if there is none yet. A last line that is not whole is left for a
  /// later call. Throws SpecError, with the file and line, for any other that is no record.
  std::optional<LogEntry> Next();

  [[nodiscard]] const std::string& path() const { return path_; }
  /// Whether part of a line was left when Next last gave nothing.
  [[nodiscard]] bool torn() const { return used_ < buffer_.size(); }

 private:
  bool Refill();
  std::optional<LogEntry> Parse(std::size_t end);

  std::string path_;
  std::string buffer_;
  std::size_t used_ = 0;
  std::uint64_t offset_ = 0;
  std::int64_t lines_ = 0;
};

/// The files of a log folder, or the one file that `log` names. Throws SpecError.
std::vector<std::string> ListLogFiles(const std::string& log);

/// Merges the files of all ranks and restarts: run by run, and within a run by epoch and position.
/// The repeats that a resume causes then meet, and are removed with no memory of earlier records.
class LogReader {
 public:
  /// Is given a record, and the first record of its file.
  using Visitor = std::function<void(const LogEntry& entry, const LogEntry& start)>;

  explicit LogReader(std::string log) : log_(std::move(log)) {}

  /// Visits the records that no earlier call did. Throws SpecError.
  void Read(const Visitor& visit);
  /// A sentence for each file whose last line is not whole.
  [[nodiscard]] std::vector<std::string> TornFiles() const;
  [[nodiscard]] bool empty() const { return writers_.empty(); }

 private:
  struct Writer {
    LogCursor cursor;
    std::optional<LogEntry> start;
    std::optional<LogEntry> next;
    std::pair<std::int64_t, std::int64_t> place;

    bool Advance();
  };

  static void Merge(const std::vector<Writer*>& writers, const Visitor& visit);

  std::string log_;
  std::map<std::string, Writer> writers_;
};

}  // namespace sureload
