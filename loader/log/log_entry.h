#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace sureload {

/// One record of a log, with the keys that its readers use. Absent text is empty.
struct LogEntry {
  /// The record as it was written, without the newline and without any URL's login or query.
  std::string line;
  std::string run;
  std::string event;
  std::string time;
  std::int64_t rank = 0;
  std::int64_t epoch = 0;
  std::optional<std::int64_t> step;
  std::optional<std::int64_t> position;

  std::int64_t attempt = 0;
  std::int64_t id = 0;
  std::string name;
  std::string field;
  /// The exact bytes, where the record has them in `path_hex`.
  std::string path;
  std::string shard;
  /// The first few of the record's `files`, with commas between.
  std::string files;
  std::string reason;
  std::string message;
  std::string action;
  std::string class_name;
  std::int64_t class_size = 0;
  bool partial = false;
  bool has_also = false;

  /// Of an `epoch` record.
  std::int64_t steps = 0;
  std::int64_t delivered = 0;
  /// Earlier releases counted only the unverified reads.
  bool counts_reads = false;
  std::int64_t verified = 0;
  std::int64_t verified_once = 0;
  std::int64_t examined = 0;
  std::int64_t unverified = 0;
  std::vector<std::string> uninspected;
  std::vector<std::string> unopened;
  bool complete = false;
  std::string fingerprints;
  /// Of a `start` or `epoch` record: tells one order of a sampler from another.
  std::string order;

  /// Of a `stop` record, which has a `message` too.
  std::string error;

  /// Of a `start` record.
  std::string host;
  std::string role;
  std::string made_at;
  std::vector<std::string> field_names;
  std::string loader;
  std::string dataset;
  std::int64_t samples = 0;
  std::int64_t world_size = 1;
  std::int64_t batch_size = 1;
  std::uint64_t seed = 0;
  bool shuffle = false;
  bool drop_last = false;
  bool sampler = false;

  [[nodiscard]] bool is_fault() const { return !reason.empty(); }
};

/// Nothing if the line is no record. Throws SpecError, without a place, for a later format.
std::optional<LogEntry> ParseEntry(std::string line);

/// The faults in the record's `also`, each as a record of its own.
std::vector<LogEntry> FurtherFaults(const LogEntry& entry);

}  // namespace sureload
