#pragma once

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cmath>

#include "sureload/spec.h"

// What an errno says about trying again, and how long to wait first.

namespace sureload {

inline bool MeansAbsent(int code) { return code == ENOENT || code == ENOTDIR; }

/// The process, and not the file, is out of something.
inline bool MeansExhausted(int code) { return code == ENOMEM || code == EMFILE || code == ENFILE; }

inline constexpr std::array kLastingErrors = {EACCES, EPERM, EISDIR, ELOOP, ENAMETOOLONG, EINVAL};

/// Whether waiting may help, for a file that nothing else is known of.
inline bool MayPass(int code) {
  return !MeansAbsent(code) && std::ranges::count(kLastingErrors, code) == 0;
}

/// The wait before retry number `retry`, from 0. It doubles, up to 10 seconds or `io.backoff`.
inline std::chrono::nanoseconds Backoff(const Io& io, int retry) {
  const std::chrono::duration<double> wait(
      std::min(std::ldexp(io.backoff, retry), std::max(io.backoff, 10.0)));
  return std::chrono::duration_cast<std::chrono::nanoseconds>(wait);
}

}  // namespace sureload
