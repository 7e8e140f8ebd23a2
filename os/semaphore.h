#pragma once

#include <semaphore.h>

#include <chrono>
#include <cstdint>

namespace sureload {

/// Unlike the standard library's, a signal ends its wait.
class Semaphore {
 public:
  enum class Wait : std::uint8_t { kDone, kNotYet, kSignalled };

  Semaphore() { sem_init(&semaphore_, 0, 0); }
  Semaphore(const Semaphore&) = delete;
  Semaphore& operator=(const Semaphore&) = delete;
  ~Semaphore() { sem_destroy(&semaphore_); }

  void Post() { sem_post(&semaphore_); }
  Wait WaitFor(std::chrono::nanoseconds timeout);

 private:
  sem_t semaphore_{};
};

}  // namespace sureload
