#pragma once

#include <sys/stat.h>

#include <chrono>
#include <optional>
#include <string>

// What the system knows of a file. What fails sets errno.

namespace sureload {

using FileStatus = struct stat;

std::optional<FileStatus> StatusOf(const std::string& path);
std::optional<FileStatus> StatusOf(int descriptor);

inline bool SameFile(const FileStatus& a, const FileStatus& b) {
  return a.st_ino == b.st_ino && a.st_dev == b.st_dev;
}

std::chrono::nanoseconds Since1970(const timespec& time);
/// Whether it is the same file, and has not been written to since.
inline bool SameVersion(const FileStatus& a, const FileStatus& b) {
  return SameFile(a, b) && a.st_size == b.st_size && Since1970(a.st_mtim) == Since1970(b.st_mtim);
}
/// Now, by the coarse clock that stamps files.
std::chrono::nanoseconds FileClock();
/// File::version for a file of this machine: its size, and when it was last written to.
std::string VersionOf(const FileStatus& status);

/// Whether the file was written to so lately that another write need not change its time.
bool WasJustWritten(const FileStatus& status);
/// Lets a write end that is under way, and that has set the file's time already.
void AwaitWrite(int descriptor, const FileStatus& status);

bool IsWritable(const std::string& path);
/// Sets the time of access, and not that of the last write.
bool MarkAccessed(const std::string& path);

}  // namespace sureload
