#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "os/descriptor.h"

// Locks between processes, which the kernel drops if their holder is killed.

namespace sureload {

/// Waits for the lock on a whole file, and holds it. A holder that has been stopped must not hold
/// up the others for ever, so the wait ends with ETIMEDOUT after `longest_wait`.
class FileLock {
 public:
  explicit FileLock(int descriptor,
                    std::chrono::milliseconds longest_wait = std::chrono::minutes(10));
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

  /// If not, errno says why.
  [[nodiscard]] bool held() const { return held_; }

 private:
  int descriptor_;
  bool held_;
};

/// Locks one byte of a file. Returns false if another process holds it, and true if the file takes
/// no locks.
bool ClaimByte(int descriptor, std::uint64_t offset);
void ReleaseByte(int descriptor, std::uint64_t offset);

/// Takes a shared lock that lasts as long as the descriptor. Returns false if a writer is in the
/// way.
bool TryLockShared(int descriptor);
/// The same for a lock that no other descriptor may share.
bool TryLockAlone(int descriptor);

/// Whether any process, this one too, holds an fcntl lock on the file.
bool IsLocked(int descriptor);
/// Closing any descriptor of a file drops all the fcntl locks that the process holds on it. So that
/// of a locked file stays open, until a later call finds the file free.
void CloseSparingLocks(Descriptor file);
/// One of those that stayed open, so that they do not pile up. Not valid if the file has none.
Descriptor TakeSparedDescriptor(const std::string& path);

}  // namespace sureload
