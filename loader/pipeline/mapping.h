#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "loader/checks/field_value.h"
#include "loader/checks/schema.h"
#include "loader/policy/ledger.h"
#include "sureload/errors.h"

// `map=`: a function of the user's that samples pass through. Our threads never call it. They queue
// each sample, and threads of the user's side take them.

namespace sureload {

/// The function raised something that ends the run.
struct MapStopped : Error {
  using Error::Error;
};

struct NamedValue {
  std::string name;
  Array array;
};

/// Whether it is a type that Python's numbers, or NumPy's and torch's defaults, give. A function
/// mixes those without meaning to, as when one target is 0 and the others are fractions.
inline bool IsPlainNumber(DType dtype) {
  return dtype == DType::kInt64 || dtype == DType::kFloat32 || dtype == DType::kFloat64;
}

/// What came of one call.
struct MapResult {
  std::vector<NamedValue> outputs;
  /// Its findings and reads, and as a rejection what it raised.
  Try notes;
  /// Those that the function opened by itself.
  std::vector<std::string> files;
  /// What went wrong is no fault of the sample, and ends the run.
  bool stops = false;
  /// It met damage that may be another call's, so it counts for nothing, and is to be made alone.
  bool repeats = false;
};

struct MapTask {
  /// By the spec's fields. They must not be written to.
  std::vector<FieldValue> inputs;
  std::uint64_t key = 0;
  std::int64_t id = 0;
  /// Set for a second try.
  std::optional<Finding> first_failure;
  /// No other call may run meanwhile.
  bool alone = false;
  std::weak_ptr<const void> wanted;
  /// Call it at most once, from any thread.
  std::function<void(MapResult)> done;
};

/// Thread-safe.
class MapQueue {
 public:
  void Push(MapTask task, bool urgent);
  /// Waits for a task that is still wanted. Gives nothing once that `shift` has ended.
  std::optional<MapTask> Take(std::int64_t shift);
  /// Drops the tasks, and gives the number of the next shift. The first is 0.
  std::int64_t EndShift();

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<MapTask> tasks_;
  std::int64_t shift_ = 0;
};

struct Mapping {
  /// The outputs that the user gave rules for.
  std::vector<Field> declared;
  MapQueue queue;
  /// What most samples give, with their rules. Empty while that is being learnt.
  std::vector<Field> outputs;
  Schema schema;
  /// The function failed on every sample that it was tried on.
  bool hopeless = false;
};

}  // namespace sureload
