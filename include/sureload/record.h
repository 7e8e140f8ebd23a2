#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sureload/export.h"
#include "sureload/fault.h"
#include "sureload/spec.h"

namespace sureload {

enum class Event : std::uint8_t { kRejected, kRecovered, kRepaired, kKept, kRetried };

SURELOAD_API std::string_view Name(Event event);

/// A fault, where it was, and what was done about it.
struct Finding {
  Event event = Event::kRejected;
  std::string field;
  /// Relative to the root. Empty where no one file is to blame.
  std::string path;
  /// For a member of a tar file: that file, and where in it the member's bytes start.
  std::string shard;
  std::uint64_t offset = 0;
  /// What a Python Dataset read for the sample, where none of it is to blame.
  std::vector<std::string> files;

  Fault fault;
  /// For an exception in Python code.
  std::string traceback;

  /// How often the file was read, and how the last read went past the cache.
  int reads = 0;
  std::string bypass;
  /// Unset for kRecovered and kRetried.
  std::optional<Action> action;
};

/// One line of the rejection log. docs/log.md describes the format.
struct SURELOAD_API Record : Finding {
  std::string run;
  std::string time;
  int rank = 0;
  std::int64_t epoch = 0;
  /// Both unset for a file that was recovered while shapes were learnt, before the first step.
  std::optional<std::int64_t> step;
  std::optional<std::int64_t> position;
  int attempt = 0;
  std::int64_t id = 0;
  std::string name;
  /// The sample's value of the first `class` field, and how many samples share it; else empty.
  std::string class_name;
  std::int64_t class_size = 0;
  /// The id that was tried next for the same slot.
  std::optional<std::int64_t> substitute;
  /// Further faults that would each have rejected the sample.
  std::vector<Finding> also;

  /// The line as the log holds it, without the newline.
  [[nodiscard]] std::string ToJson() const;
};

}  // namespace sureload
