#include "os/fork.h"

#include <pthread.h>
#include <unistd.h>

#include <new>

namespace sureload {
namespace {

constinit ForkLocks locks;

void LockBeforeFork() {
  locks.optional_libraries.lock();
  locks.library_state.lock();
  locks.hooks.lock();
  locks.buffers.lock();
  locks.spared_descriptors.lock();
}

void UnlockInParent() {
  locks.spared_descriptors.unlock();
  locks.buffers.unlock();
  locks.hooks.unlock();
  locks.library_state.unlock();
  locks.optional_libraries.unlock();
}

// A recursive mutex knows its holder by a thread id that the child does not have.
void RenewInChild() { new (&locks) ForkLocks; }

// When the library loads, and so before it has a thread.
[[maybe_unused]] const int kRegistered =
    pthread_atfork(LockBeforeFork, UnlockInParent, RenewInChild);

}  // namespace

std::int64_t ProcessId() { return getpid(); }

ForkLocks& ForkLocks::Get() { return locks; }

}  // namespace sureload
