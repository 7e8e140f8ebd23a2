#include "os/cached_local_files.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <array>
#include <system_error>

#include "os/descriptor.h"
#include "os/file_status.h"

namespace sureload {
namespace {

class CachedFile : public File {
 public:
  CachedFile(Descriptor file, const struct stat& status, int flags)
      : file_(std::move(file)), size_(status.st_size), version_(VersionOf(status)), flags_(flags) {}

  std::uint64_t Size() override { return size_; }
  std::size_t ReadAt(std::uint64_t offset, std::span<std::byte> out) override {
    const iovec place{out.data(), out.size()};
    const ssize_t count = preadv2(file_.get(), &place, 1, static_cast<off_t>(offset), flags_);
    struct stat now{};
    if (count < 0 || fstat(file_.get(), &now) != 0 || VersionOf(now) != version_)
      throw std::system_error(EAGAIN, std::generic_category());
    return count;
  }
  [[nodiscard]] std::string version() const override { return version_; }

 private:
  Descriptor file_;
  std::uint64_t size_;
  std::string version_;
  int flags_;
};

// Waiting for a write to end needs a deadline. The files that are read so are small.
bool MayBeInAWrite(const FileStatus& status) {
  return WasJustWritten(status) ||
         std::chrono::abs(FileClock() - Since1970(status.st_mtim)) < std::chrono::seconds(1);
}

// Fails unless every step of the path is in the kernel's cache.
Descriptor OpenCached(const std::string& path, std::uint64_t flags) {
  // The headers of older systems lack these, and a kernel that does fails the call.
  constexpr long kOpenat2 = 437;
  constexpr std::uint64_t kResolveCached = 0x20;
  const std::array<std::uint64_t, 3> how = {flags | O_CLOEXEC, 0, kResolveCached};
  return Descriptor(
      static_cast<int>(syscall(kOpenat2, AT_FDCWD, path.c_str(), how.data(), sizeof how)));
}

}  // namespace

CachedLocalFiles::Disk CachedLocalFiles::DiskOf(dev_t device) {
  const std::scoped_lock lock(mutex_);
  const auto known = disks_.find(device);
  return known == disks_.end() ? Disk::kOther : known->second;
}

void CachedLocalFiles::Learn(const std::string& path, const struct stat& status) {
  if (const std::scoped_lock lock(mutex_); disks_.contains(status.st_dev)) return;
  struct statfs system{};
  if (statfs(path.c_str(), &system) != 0) return;
  Disk disk = Disk::kOther;
  switch (system.f_type) {
    case EXT4_SUPER_MAGIC:
    case XFS_SUPER_MAGIC:
    case BTRFS_SUPER_MAGIC:
    case F2FS_SUPER_MAGIC: disk = Disk::kLocal; break;
    case TMPFS_MAGIC: disk = Disk::kMemory; break;
    default: break;
  }
  const std::scoped_lock lock(mutex_);
  disks_[status.st_dev] = disk;
  any_local_ |= disk != Disk::kOther;
}

std::unique_ptr<File> CachedLocalFiles::Open(const std::string& path, struct stat& status) {
  if (const std::scoped_lock lock(mutex_); !any_local_) return nullptr;
  // Neither call reaches the file's own file system, which may be one that hangs.
  const Descriptor place = OpenCached(path, O_PATH);
  struct statx found{};
  if (!place.valid() ||
      statx(place.get(), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &found) != 0 ||
      !S_ISREG(found.stx_mode))
    return nullptr;
  const dev_t device = makedev(found.stx_dev_major, found.stx_dev_minor);
  const Disk disk = DiskOf(device);
  Descriptor file = disk == Disk::kOther ? Descriptor() : OpenCached(path, O_RDONLY | O_NONBLOCK);
  if (!file.valid() || fstat(file.get(), &status) != 0 || status.st_dev != device ||
      !S_ISREG(status.st_mode) || MayBeInAWrite(status))
    return nullptr;
  return std::make_unique<CachedFile>(std::move(file), status,
                                      disk == Disk::kLocal ? RWF_NOWAIT : 0);
}

}  // namespace sureload
