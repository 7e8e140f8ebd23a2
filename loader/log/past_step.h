#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "loader/log/fingerprints.h"
#include "loader/log/log_entry.h"

namespace sureload {

/// What a log knows of one step of one rank.
struct PastStep {
  /// The `start` record of the process that took the step.
  LogEntry start;
  /// The step's first position, over all ranks.
  std::int64_t position = 0;
  std::vector<LogEntry> faults;
  /// When that process began the step's epoch.
  std::string began;
  /// The sampler's order in that epoch, if the log has it.
  std::string order;
  /// False if the log ends earlier, as after kill -9, so that the step may never have been taken.
  bool reached = false;
  /// The policy stopped the run here, so there was no batch.
  bool stopped = false;
  /// Of the batch that was delivered, if the log has it.
  Fingerprint fingerprint = kNoFingerprint;
};

/// The `start` records of a log, by time. Throws SpecError.
std::vector<LogEntry> ReadStarts(const std::string& log);

/// Looks in the files whose `start` record is `wanted`. Of several tries at the step, as after a
/// resume, it gives the last. Nothing if none can have taken it. Throws SpecError.
std::optional<PastStep> FindStep(const std::string& log,
                                 const std::function<bool(const LogEntry&)>& wanted,
                                 std::int64_t epoch, std::int64_t step);

/// The faults of every file whose `start` record is `wanted`, in no order.
void ForEachFault(const std::string& log, const std::function<bool(const LogEntry&)>& wanted,
                  const std::function<void(const LogEntry&)>& visit);

}  // namespace sureload
