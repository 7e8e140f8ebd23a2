#pragma once

#include <chrono>
#include <limits>
#include <memory>
#include <optional>

#include "loader/pipeline/step_job.h"

namespace sureload {

/// Keeps the coming steps in the making, within `prefetch`, and hands them over in order.
/// Destroying it drops them.
class Prefetcher {
 public:
  struct Options {
    PlanOptions plan;
    std::int64_t epoch = 0;
    std::int64_t position = 0;
    /// A sampler's order, which holds for this epoch only.
    Order order;
    /// Nothing is read for later epochs than this.
    std::int64_t last_epoch = std::numeric_limits<std::int64_t>::max();
  };

  /// Both must outlive it, and any work that it has started.
  Prefetcher(const Dataset& dataset, SampleLoader& loader, const Options& options);
  Prefetcher(const Prefetcher&) = delete;
  Prefetcher& operator=(const Prefetcher&) = delete;
  ~Prefetcher();

  /// The next step, which must exist, or nothing if it takes longer than `timeout`.
  std::optional<StepResult> Take(std::chrono::nanoseconds timeout);

 private:
  class Queue;
  std::shared_ptr<Queue> queue_;
};

}  // namespace sureload
