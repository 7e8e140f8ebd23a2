#include "os/file_status.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <thread>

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
  return std::chrono::abs(FileClock() - Since1970(status.st_mtim)) < std::chrono::seconds(1);
}

void AwaitWrites(int descriptor, const FileStatus& status) {
  // Longer than a tick of the clock that stamps files, and than most pauses of a writer.
  constexpr std::chrono::milliseconds kQuiet(20);
  constexpr std::chrono::seconds kLongestWrite(60);
  const std::chrono::nanoseconds age = FileClock() - Since1970(status.st_mtim);
  if (std::chrono::abs(age) > kLongestWrite) return;
  if (std::chrono::abs(age) < kQuiet) std::this_thread::sleep_for(kQuiet - age);
  // A read does not wait for the lock that a write holds, but on the usual file systems this does.
  lseek(descriptor, 0, SEEK_DATA);
}

bool IsWritable(const std::string& path) { return access(path.c_str(), W_OK) == 0; }

bool MarkAccessed(const std::string& path) {
  constexpr std::array<timespec, 2> kNow = {{{0, UTIME_NOW}, {0, UTIME_OMIT}}};
  return utimensat(AT_FDCWD, path.c_str(), kNow.data(), 0) == 0;
}

}  // namespace sureload
