#include "os/file_status.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>

namespace sureload {

std::optional<FileStatus> StatusOf(const std::string& path) {
  FileStatus status{};
  return stat(path.c_str(), &status) == 0 ? std::optional(status) : std::nullopt;
}

std::optional<FileStatus> StatusOf(int descriptor) {
  FileStatus status{};
  return fstat(descriptor, &status) == 0 ? std::optional(status) : std::nullopt;
}

std::chrono::nanoseconds Since1970(const timespec& time) {
  return std::chrono::seconds(std::clamp<std::int64_t>(time.tv_sec, 0, std::int64_t{1} << 33)) +
         std::chrono::nanoseconds(time.tv_nsec);
}

std::chrono::nanoseconds FileClock() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME_COARSE, &now);
  return Since1970(now);
}

std::string VersionOf(const FileStatus& status) {
  return std::to_string(status.st_size) + " " + std::to_string(Since1970(status.st_mtim).count());
}

bool WasJustWritten(const FileStatus& status) {
  // Some file systems keep whole seconds, and the others go by a clock with ticks.
  const std::chrono::milliseconds grain(status.st_mtim.tv_nsec == 0 ? 2000 : 20);
  return std::chrono::abs(FileClock() - Since1970(status.st_mtim)) < grain;
}

void AwaitWrite(int descriptor, const FileStatus& status) {
  constexpr std::chrono::seconds kLongestWrite(60);
  // A read does not wait for the lock that a write holds, but on the usual file systems this does.
  if (std::chrono::abs(FileClock() - Since1970(status.st_mtim)) < kLongestWrite)
    lseek(descriptor, 0, SEEK_DATA);
}

bool IsWritable(const std::string& path) { return access(path.c_str(), W_OK) == 0; }

bool MarkAccessed(const std::string& path) {
  constexpr std::array<timespec, 2> kNow = {{{0, UTIME_NOW}, {0, UTIME_OMIT}}};
  return utimensat(AT_FDCWD, path.c_str(), kNow.data(), 0) == 0;
}

}  // namespace sureload
