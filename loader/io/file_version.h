#pragma once

#include <sys/stat.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <string>

namespace sureload {

inline std::chrono::nanoseconds Since1970(const timespec& time) {
  return std::chrono::seconds(std::clamp<std::int64_t>(time.tv_sec, 0, std::int64_t{1} << 33)) +
         std::chrono::nanoseconds(time.tv_nsec);
}

/// File::version for a file of this machine: its size, and when it was last written to.
inline std::string VersionOf(const struct stat& status) {
  return std::to_string(status.st_size) + " " + std::to_string(Since1970(status.st_mtim).count());
}

}  // namespace sureload
