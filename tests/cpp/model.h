#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "sureload/sureload.h"

namespace sureload {

// What the design says a run does, in one thread and with no files. It shares only the pinned
// generator with the loader.

/// What is wrong with a file, if anything.
enum class Flaw : std::uint8_t {
  kNone,
  kNan,
  kOutOfRange,
  kCut,
  kEmpty,
  kUnreadable,
  kMissing,
  kFlipped
};

struct World {
  /// For each sample, the files of the fields "p" and "q".
  std::vector<std::array<Flaw, 2>> flaws;
  Policy policy;
};

/// The values of a file: two rows of one column. A flaw is in the second.
std::vector<float> RowsOf(std::int64_t id, int field, Flaw flaw);

/// One line for each record that is not a recovery, and for each batch, in their order.
std::string RecordLine(std::int64_t epoch, std::int64_t position, int attempt, std::int64_t id,
                       Event event, Reason reason, Action action);
std::string SampleLine(std::int64_t id, bool replaced, bool padding,
                       const std::array<std::vector<float>, 2>& values);

struct Trace {
  std::vector<std::string> lines;
  /// The cursor at the end.
  std::int64_t epoch = 0;
  std::int64_t position = 0;
};

/// One rank's run from the cursor in `from`, for `batches` batches or until `epochs` are over.
Trace Predict(const World& world, const LoaderOptions& options, const State& from, int batches,
              int epochs);

}  // namespace sureload
