#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>

// What survives fork(). A child has none of its parent's threads, so a lock that one of them held
// would stay held, and a function's static that one was initialising would never be ready.

namespace sureload {

std::int64_t ProcessId();

/// Locks that a fork waits for, and that its child finds free. Take them only in this order.
/// Before glibc 2.36 such a wait can deadlock with a library that is registering fork handlers.
struct ForkLocks {
  std::recursive_mutex optional_libraries;
  /// For calls of a library that has global state.
  std::mutex library_state;
  std::recursive_mutex hooks;
  std::mutex buffers;
  std::mutex spared_descriptors;

  static ForkLocks& Get();
};

/// Holds an object with threads or connections, made on first use in each process. One that came
/// through a fork is leaked, since destroying it would wait for or speak for the parent.
/// Thread-safe.
template <typename T>
class PerProcess {
 public:
  PerProcess() = default;
  PerProcess(const PerProcess&) = delete;
  PerProcess& operator=(const PerProcess&) = delete;
  ~PerProcess() {
    if (Held* held = held_; held != nullptr && held->owner == ProcessId()) delete held;
  }

  template <typename... Arguments>
  T& Get(Arguments&&... arguments) {
    Held* held = held_;
    if (held != nullptr && held->owner == ProcessId()) return held->object;
    std::unique_ptr<Held> fresh(new Held{ProcessId(), T(std::forward<Arguments>(arguments)...)});
    return (held_.compare_exchange_strong(held, fresh.get()) ? fresh.release() : held)->object;
  }

 private:
  struct Held {
    std::int64_t owner;
    T object;
  };

  std::atomic<Held*> held_ = nullptr;
};

/// Shares an object with threads. In a forked child, the last owner leaks it as PerProcess does.
template <typename T, typename... Arguments>
std::shared_ptr<T> MakeSharedInProcess(Arguments&&... arguments) {
  return {new T(std::forward<Arguments>(arguments)...), [owner = ProcessId()](T* object) {
            if (owner == ProcessId()) delete object;
          }};
}

}  // namespace sureload
