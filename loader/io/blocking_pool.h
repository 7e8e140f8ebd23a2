#pragma once

#include <chrono>
#include <exception>
#include <functional>
#include <memory>

namespace sureload {

/// Runs calls that may block for ever, on threads that can be written off and replaced.
///
/// It starts with few calls in flight, which is fastest when files are cached, and allows more for
/// as long as calls spend their time waiting. All methods are thread-safe.
class BlockingPool {
 public:
  struct Options {
    int least_in_flight = 1;
    int most_in_flight = 1;
    std::chrono::nanoseconds deadline{};
  };

  /// Exactly one of `done` and `late` is called, unless the pool is stopped first. After `late`,
  /// `work` may still be running, so it must own all that it touches.
  struct Task {
    /// If it is long, it restarts its deadline with ReadContext::NoteProgress.
    std::function<void()> work;
    /// On the same thread, with what `work` threw, if anything. Must not throw.
    std::function<void(std::exception_ptr)> done;
    /// On the control thread, with the number of threads that are stuck. Must not throw.
    std::function<void(int)> late;
  };

  explicit BlockingPool(const Options& options);
  ~BlockingPool() { Stop(); }

  /// Drops all tasks, later ones too. Waits for callbacks that are running, but only briefly for
  /// `work`.
  void Stop();

  /// Starts the task after `delay`. Urgent and delayed tasks go to the front of the queue.
  void Run(Task task, bool urgent, std::chrono::nanoseconds delay = {});

 private:
  class Shared;
  std::shared_ptr<Shared> shared_;
};

}  // namespace sureload
