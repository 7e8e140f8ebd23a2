#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "os/descriptor.h"
#include "os/file_status.h"
#include "sureload/file_system.h"

namespace sureload {

/// Reads through a descriptor of somebody else's, and leaves it as it is. A read throws
/// WrittenMeanwhile once the file no longer has this `status`. `flags` are those of preadv2.
std::unique_ptr<File> BorrowFile(int descriptor, const FileStatus& status, int flags = 0);

/// Reaches files of local disks that the kernel has cached, in ways that cannot wait for a device
/// or a server. That needs no deadline, and so no change of thread, which would cost more than the
/// read. Thread-safe.
class CachedLocalFiles {
 public:
  /// Finds out whether the file's disk is a local one, unless that is known. This may hang.
  void Learn(const std::string& path, const FileStatus& status);

  /// Opens a regular file with the flags of open(), and gives its status. Not valid if the file
  /// cannot be had at once.
  Descriptor Open(const std::string& path, int flags, FileStatus& status);
  /// As BorrowFile, but reads of what is not cached throw. Null unless the disk is a local one.
  std::unique_ptr<File> Borrow(int descriptor, const FileStatus& status);

 private:
  enum class Disk : std::uint8_t { kOther, kLocal, kMemory };

  Disk DiskOf(dev_t device);

  std::mutex mutex_;
  std::map<dev_t, Disk> disks_;
  bool any_local_ = false;
};

}  // namespace sureload
