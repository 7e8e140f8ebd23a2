#pragma once

#include <pthread.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

namespace sureload {

/// What becomes of an open. With neither member set, it goes ahead as it was asked for.
struct Admission {
  /// A descriptor to hand over in its place.
  int descriptor = -1;
  /// The errno to fail with.
  int error = 0;
};

/// Hears what libraries do with files, on the threads that do it. Nothing here may throw.
class FileListener {
 public:
  virtual ~FileListener() = default;

  /// The arguments of openat. The interpreter may be given EINTR, to run its signal handlers.
  virtual Admission Admit(int directory, const char* path, int flags, bool by_interpreter) = 0;
  /// A look at a file's status found none.
  virtual void NoteAbsent(const char* path, bool by_interpreter) = 0;
  /// May answer a read in the system's place, and then gives the count. With no `offset`, it reads
  /// at the descriptor's position and moves that on.
  virtual std::optional<std::size_t> Serve(int descriptor, std::span<std::byte> out,
                                           std::optional<std::int64_t> offset) = 0;
  /// `error` is an errno, or 0.
  virtual void NoteRead(int descriptor, std::uint64_t bytes, int error) = 0;
  /// Puts the file itself behind a descriptor that stands for it, since others may change the file.
  /// `only_if_contended` leaves it alone unless a writer holds the file's lock or has been at it.
  virtual void Reveal(int descriptor, bool only_if_contended) = 0;
};

/// Has `listener`, which may be null, hear this thread and those that were started while it had
/// one. From the first call with `all_threads` on, it hears all others too. Returns the one before.
/// A forked child has none.
std::shared_ptr<FileListener> Listen(std::shared_ptr<FileListener> listener, bool all_threads);

/// This thread's listener, if it has one. While this lasts, the thread is heard no further.
class CurrentListener {
 public:
  CurrentListener();
  CurrentListener(const CurrentListener&) = delete;
  CurrentListener& operator=(const CurrentListener&) = delete;
  ~CurrentListener();

  [[nodiscard]] FileListener* get() const { return listener_.get(); }

 private:
  std::shared_ptr<FileListener> listener_;
};

/// Starts a thread as pthread_create does, to be heard along with this one.
int StartHeardThread(pthread_t* thread, const pthread_attr_t* attributes, void* (*run)(void*),
                     void* argument);

}  // namespace sureload
