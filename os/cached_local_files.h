#pragma once

#include <sys/stat.h>

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "sureload/file_system.h"

namespace sureload {

/// Reaches files of local disks that the kernel has cached, in ways that cannot wait for a device
/// or a server. That needs no deadline, and so no change of thread, which would cost more than the
/// read. Thread-safe.
class CachedLocalFiles {
 public:
  /// Finds out whether the file's disk is a local one, unless that is known. This may hang.
  void Learn(const std::string& path, const struct stat& status);

  /// A regular file with its status, or null if it cannot be had at once. Reads of what is not
  /// cached throw.
  std::unique_ptr<File> Open(const std::string& path, struct stat& status);

 private:
  enum class Disk : std::uint8_t { kOther, kLocal, kMemory };

  Disk DiskOf(dev_t device);

  std::mutex mutex_;
  std::map<dev_t, Disk> disks_;
  bool any_local_ = false;
};

}  // namespace sureload
