#include "os/semaphore.h"

#include <cerrno>
#include <ctime>

namespace sureload {

Semaphore::Wait Semaphore::WaitFor(std::chrono::nanoseconds timeout) {
  constexpr std::int64_t kSecond = 1'000'000'000;
  timespec until{};
  // glibc 2.28 has no wait by the steady clock.
  clock_gettime(CLOCK_REALTIME, &until);
  until.tv_nsec += timeout.count();
  until = {until.tv_sec + until.tv_nsec / kSecond, until.tv_nsec % kSecond};
  if (sem_timedwait(&semaphore_, &until) == 0) return Wait::kDone;
  return errno == EINTR ? Wait::kSignalled : Wait::kNotYet;
}

}  // namespace sureload
