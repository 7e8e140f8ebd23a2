#include "os/file_lock.h"

#include <sys/file.h>

#include "os/descriptor.h"

namespace sureload {
namespace {

bool SetByteLock(int descriptor, std::uint64_t offset, std::int16_t type) {
  struct flock byte{
      .l_type = type, .l_whence = SEEK_SET, .l_start = static_cast<off_t>(offset), .l_len = 1};
  return fcntl(descriptor, F_SETLK, &byte) == 0;
}

}  // namespace

FileLock::FileLock(int descriptor)
    : descriptor_(descriptor),
      held_(Uninterrupted([&] { return flock(descriptor, LOCK_EX); }) == 0) {}

// By hand, since a child that was forked meanwhile keeps the descriptor open.
FileLock::~FileLock() { flock(descriptor_, LOCK_UN); }

bool ClaimByte(int descriptor, std::uint64_t offset) {
  return SetByteLock(descriptor, offset, F_WRLCK) || (errno != EAGAIN && errno != EACCES);
}

void ReleaseByte(int descriptor, std::uint64_t offset) { SetByteLock(descriptor, offset, F_UNLCK); }

bool TryLockShared(int descriptor) { return flock(descriptor, LOCK_SH | LOCK_NB) == 0; }

bool TryLockAlone(int descriptor) { return flock(descriptor, LOCK_EX | LOCK_NB) == 0; }

}  // namespace sureload
