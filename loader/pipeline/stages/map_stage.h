#pragma once

#include <optional>

#include "loader/pipeline/dataset.h"
#include "loader/pipeline/sample.h"

namespace sureload {

/// One sample's way through the user's function. As with the guard's Datasets, a failure has the
/// storage doubted, and then gets a second try.
class MapStage {
 public:
  /// For a sample whose files are settled.
  [[nodiscard]] bool IsDue(const Dataset& dataset, const Sample& sample) const {
    return dataset.map && sample.passed() && !over_;
  }
  [[nodiscard]] bool has_tried() const { return over_ || alone_ || first_failure_; }
  /// All of the task but who waits for it.
  [[nodiscard]] MapTask TaskFor(const Sample& sample) const;
  /// Checks the outputs, and puts faults to the policy. Throws Error if the result stops the run.
  void Judge(const Dataset& dataset, MapResult result, Sample& sample);

 private:
  std::optional<Finding> first_failure_;
  bool alone_ = false;
  bool over_ = false;
};

}  // namespace sureload
