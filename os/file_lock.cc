#include "os/file_lock.h"

#include <sys/file.h>

#include <algorithm>
#include <cerrno>
#include <thread>
#include <vector>

#include "os/file_status.h"
#include "os/fork.h"

namespace sureload {
namespace {

bool SetByteLock(int descriptor, std::uint64_t offset, std::int16_t type) {
  struct flock byte{
      .l_type = type, .l_whence = SEEK_SET, .l_start = static_cast<off_t>(offset), .l_len = 1};
  return fcntl(descriptor, F_SETLK, &byte) == 0;
}

// Under ForkLocks::spared_descriptors. Never destroyed, since threads may read during the exit.
std::vector<Descriptor>* spared = nullptr;

// Looking at a file may hang, so that is done with no lock held.
std::vector<Descriptor> TakeSpared() {
  const std::scoped_lock lock(ForkLocks::Get().spared_descriptors);
  return spared == nullptr ? std::vector<Descriptor>() : std::move(*spared);
}

void Spare(std::vector<Descriptor> files) {
  const std::scoped_lock lock(ForkLocks::Get().spared_descriptors);
  if (spared == nullptr) spared = new std::vector<Descriptor>;
  std::ranges::move(files, std::back_inserter(*spared));
}

}  // namespace

FileLock::FileLock(int descriptor, std::chrono::milliseconds longest_wait)
    : descriptor_(descriptor), held_(TryLockAlone(descriptor)) {
  // Only our own pauses count, so that a job which was suspended as a whole goes on.
  std::chrono::microseconds pause(20);
  for (std::chrono::microseconds waited(0); !held_ && errno == EWOULDBLOCK; waited += pause) {
    if (waited >= longest_wait) {
      errno = ETIMEDOUT;
      return;
    }
    pause = std::min<std::chrono::microseconds>(2 * pause, std::chrono::milliseconds(2));
    std::this_thread::sleep_for(pause);
    held_ = TryLockAlone(descriptor);
  }
}

// By hand, since a child that was forked meanwhile keeps the descriptor open.
FileLock::~FileLock() { flock(descriptor_, LOCK_UN); }

bool ClaimByte(int descriptor, std::uint64_t offset) {
  return SetByteLock(descriptor, offset, F_WRLCK) || (errno != EAGAIN && errno != EACCES);
}

void ReleaseByte(int descriptor, std::uint64_t offset) { SetByteLock(descriptor, offset, F_UNLCK); }

bool TryLockShared(int descriptor) { return flock(descriptor, LOCK_SH | LOCK_NB) == 0; }

bool TryLockAlone(int descriptor) { return flock(descriptor, LOCK_EX | LOCK_NB) == 0; }

bool IsLocked(int descriptor) {
  // Unlike F_GETLK, this reports the process's own locks too.
  struct flock all{.l_type = F_WRLCK, .l_whence = SEEK_SET};
  return fcntl(descriptor, F_OFD_GETLK, &all) == 0 && all.l_type != F_UNLCK;
}

void CloseSparingLocks(Descriptor file) {
  if (!file.valid()) return;
  std::vector<Descriptor> files = TakeSpared();
  files.push_back(std::move(file));
  std::vector<Descriptor> locked;
  for (Descriptor& each : files) {
    if (Descriptor own = std::move(each); IsLocked(own.get())) locked.push_back(std::move(own));
  }
  Spare(std::move(locked));
}

Descriptor TakeSparedDescriptor(const std::string& path) {
  std::vector<Descriptor> files = TakeSpared();
  const auto wanted = files.empty() ? std::nullopt : StatusOf(path);
  const auto found = std::ranges::find_if(files, [&](const Descriptor& each) {
    const auto status = StatusOf(each.get());
    return wanted && status && SameFile(*status, *wanted) && fcntl(each.get(), F_SETFL, 0) == 0;
  });
  Descriptor file;
  if (found != files.end()) {
    file = std::move(*found);
    files.erase(found);
  }
  Spare(std::move(files));
  return file;
}

}  // namespace sureload
