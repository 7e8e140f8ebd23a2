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

#include "os/local_file_system.h"

namespace sureload {
namespace {

class BorrowedFile : public File {
 public:
  BorrowedFile(int descriptor, const FileStatus& status, int flags)
      : descriptor_(descriptor), status_(status), flags_(flags) {}

  std::uint64_t Size() override { return status_.st_size; }
  std::size_t ReadAt(std::uint64_t offset, std::span<std::byte> out) override {
    const iovec place{out.data(), out.size()};
    const ssize_t count = Uninterrupted(
        [&] { return preadv2(descriptor_, &place, 1, static_cast<off_t>(offset), flags_); });
    const auto now = count < 0 ? std::nullopt : StatusOf(descriptor_);
    if (!now) throw std::system_error(errno, std::generic_category());
    if (!SameVersion(*now, status_)) throw WrittenMeanwhile();
    return count;
  }
  [[nodiscard]] std::string version() const override { return VersionOf(status_); }

 private:
  int descriptor_;
  FileStatus status_;
  int flags_;
};

// Fails unless every step of the path is in the kernel's cache.
Descriptor OpenCached(const std::string& path, std::uint64_t flags) {
  // The headers of older systems lack these, and a kernel that does fails the call.
  constexpr long kOpenat2 = 437;
  constexpr std::uint64_t kResolveCached = 0x20;
  const std::array<std::uint64_t, 3> how = {flags, 0, kResolveCached};
  return Descriptor(
      static_cast<int>(syscall(kOpenat2, AT_FDCWD, path.c_str(), how.data(), sizeof how)));
}

}  // namespace

std::unique_ptr<File> BorrowFile(int descriptor, const FileStatus& status, int flags) {
  return std::make_unique<BorrowedFile>(descriptor, status, flags);
}

CachedLocalFiles::Disk CachedLocalFiles::DiskOf(dev_t device) {
  const std::scoped_lock lock(mutex_);
  const auto known = disks_.find(device);
  return known == disks_.end() ? Disk::kOther : known->second;
}

void CachedLocalFiles::Learn(const std::string& path, const FileStatus& status) {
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

Descriptor CachedLocalFiles::Open(const std::string& path, int flags, FileStatus& status) {
  if (const std::scoped_lock lock(mutex_); !any_local_) return Descriptor();
  {
    // Neither call reaches the file's own file system, which may be one that hangs. To close such a
    // descriptor drops no lock.
    const Descriptor place = OpenCached(path, O_PATH | O_CLOEXEC);
    struct statx found{};
    if (!place.valid() ||
        statx(place.get(), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &found) != 0 ||
        !S_ISREG(found.stx_mode) ||
        DiskOf(makedev(found.stx_dev_major, found.stx_dev_minor)) == Disk::kOther)
      return Descriptor();
  }
  Descriptor file = OpenCached(path, static_cast<unsigned>(flags));
  return file.valid() && fstat(file.get(), &status) == 0 ? std::move(file) : Descriptor();
}

std::unique_ptr<File> CachedLocalFiles::Borrow(int descriptor, const FileStatus& status) {
  const Disk disk = DiskOf(status.st_dev);
  if (disk == Disk::kOther) return nullptr;
  return BorrowFile(descriptor, status, disk == Disk::kLocal ? RWF_NOWAIT : 0);
}

}  // namespace sureload
