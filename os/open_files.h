#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "os/file_status.h"

// The descriptors and maps that this process has, as /proc shows them. A look takes milliseconds.

namespace sureload {

/// A part of a file that is mapped into memory.
struct FileMap {
  std::uintptr_t start = 0;
  std::uint64_t length = 0;
  /// Where in the file it starts.
  std::uint64_t offset = 0;
  /// As for mmap.
  int protection = 0;
  bool shared = false;
  /// Some file systems show another device here than `stat` gives, so only the inode is of use.
  std::uint64_t inode = 0;
  std::string path;

  /// Whether a store into it changes the file.
  [[nodiscard]] bool writes() const;
};

/// Those of files that have not been deleted.
std::vector<FileMap> FileMaps();

/// Where the descriptor's file is now. Empty if it has no path.
std::string PathOf(int descriptor);

using DescriptorsByFile = std::map<std::pair<dev_t, ino_t>, int>;
/// For each file that the process can read through a descriptor, one of those. Only borrow it.
DescriptorsByFile ReadableDescriptors();

/// Whether this process or its parent has the file open or mapped for writing, other than through
/// the descriptor `except`.
bool IsOpenForWriting(const FileStatus& file, int except);

/// When this process was started, or the one that it was forked from, by the clock of files.
std::chrono::nanoseconds ProcessStartTime();

/// Gives each descriptor of a regular file that `wanted` picks, by its path and whether it may
/// write, a position that no other process shares. Locked files are left as they are.
void UnsharePositions(const std::function<bool(const std::string& path, bool writes)>& wanted);

}  // namespace sureload
