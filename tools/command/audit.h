#pragma once

#include <functional>
#include <string>

#include "loader/pipeline/dataset.h"
#include "loader/pipeline/sample.h"
#include "tools/command/verbs.h"

// What `check` and `index` share: one pass over every sample, and the report on it.

namespace sureload {

struct Target {
  Spec spec;
  bool is_folder = false;
};

/// The spec that the arguments name or, for a folder, one that makes each file a sample.
Target ResolveTarget(const AuditArguments& arguments);

/// I and N of "I/N"; 0 and 1 if `text` is empty. Throws SpecError.
std::pair<std::int64_t, std::int64_t> ParseShard(const std::string& text);

/// Returns whether to report the sample's faults.
using SampleObserver = std::function<bool(const Sample&)>;

struct AuditResult {
  int status = kExitFine;
  bool interrupted = false;
};

/// Loads each sample once, and prints the faults and a summary. `manifest` is passed over if it
/// lies among the data.
AuditResult Audit(Dataset& dataset, const AuditArguments& arguments, const std::string& manifest,
                  const SampleObserver& observer);

/// A line for people: on stdout, unless that is taken by JSON.
void Report(const AuditArguments& arguments, const std::string& line);

}  // namespace sureload
