#pragma once

#include <pthread.h>
#include <sys/uio.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "os/file_status.h"
#include "os/open_files.h"
#include "sureload/fault.h"

namespace sureload {

/// How a thread is related to the one that listens, from the closest to the most distant.
enum class Kin : std::uint8_t {
  kSelf,
  /// It was started while that one was listening, or by a thread that was.
  kDescendant,
  kStranger,
};

struct Caller {
  Kin kin = Kin::kSelf;
  /// Python itself, which may be given EINTR to run its signal handlers.
  bool interpreter = false;
};

/// What becomes of an open. With neither member set, it goes ahead as it was asked for.
struct Admission {
  /// The file, which the listener has opened as it was asked for.
  int descriptor = -1;
  /// The errno to fail with.
  int error = 0;
};

/// A read of a regular file.
struct ReadCall {
  int descriptor = -1;
  FileStatus status{};
  std::span<const iovec> pieces;
  /// With none, it reads at the descriptor's position and moves that on.
  std::optional<std::int64_t> offset;
  /// Makes the call.
  std::function<ssize_t()> real;
};

/// Hears what libraries do with files, on the threads that do it. Nothing here may throw.
class FileListener {
 public:
  virtual ~FileListener() = default;

  /// The arguments of openat.
  virtual Admission Admit(int directory, const char* path, int flags, Caller caller) = 0;
  /// A look at a file's status found none.
  virtual void NoteAbsent(const char* path, Caller caller) = 0;
  /// The file is about to be `cut`, or else its name to be removed or given to another file.
  virtual void NoteChange(int directory, const char* path, bool cut) = 0;
  /// Gives the call's result, and sets errno as it does.
  virtual ssize_t Read(const ReadCall& call, Caller caller) = 0;
  /// A regular file has been mapped. The map's path is not filled in. Returning false undoes that.
  virtual bool AdmitMap(int descriptor, const FileStatus& status, const FileMap& map,
                        Caller caller) = 0;
  /// Whether it has a checksum of the file.
  virtual bool Verifies(int descriptor, const FileStatus& status) = 0;
  virtual bool Verifies(int directory, const char* path) = 0;
  [[nodiscard]] virtual bool hears_a_sample() const = 0;
};

/// Hears of the writes to regular files of all threads. Nothing here may throw.
class WriteListener {
 public:
  virtual ~WriteListener() = default;

  /// `status` is from after the write.
  virtual void NoteWrite(int descriptor, const FileStatus& status, ByteRange range,
                         bool by_sample) = 0;
};

/// It listens for as long as it lives. A forked child has none.
void ListenToWrites(std::weak_ptr<WriteListener> listener);
bool AnyoneListensToWrites();
/// Tells them all, unless this thread is within a listener.
void TellOfWrite(int descriptor, const FileStatus& status, ByteRange range);

/// Has `listener`, which may be null, hear this thread and its descendants. It may also be the one
/// to hear a thread that has no listener of its own, such as one of a library's pool, though never
/// the main thread. Returns the one before. A forked child has none.
std::shared_ptr<FileListener> Listen(std::shared_ptr<FileListener> listener);

/// The same for the listener that hears a thread when no other does. It never hears descendants.
std::shared_ptr<FileListener> ListenToTheRest(std::shared_ptr<FileListener> listener);

/// Whether any thread may have a listener. It costs next to nothing.
bool AnyoneListens();

/// This thread's listener, if it has one. While this lasts, the thread is heard no further.
class CurrentListener {
 public:
  CurrentListener();
  /// For the use of a file. A thread of a pool may be at work for any listener, so one that
  /// verifies the file goes before its own.
  CurrentListener(int descriptor, const FileStatus& status);
  CurrentListener(int directory, const char* path);
  CurrentListener(const CurrentListener&) = delete;
  CurrentListener& operator=(const CurrentListener&) = delete;
  ~CurrentListener();

  [[nodiscard]] FileListener* get() const { return listener_.get(); }
  [[nodiscard]] Kin kin() const { return kin_; }

 private:
  template <typename File>
  void PreferVerifier(int descriptor, const File& file);

  std::shared_ptr<FileListener> listener_;
  Kin kin_ = Kin::kSelf;
};

/// While it lasts, no listener hears this thread.
class Unheard {
 public:
  Unheard();
  Unheard(const Unheard&) = delete;
  Unheard& operator=(const Unheard&) = delete;
  ~Unheard();

 private:
  bool marked_;
};

/// Starts a thread as pthread_create does, as a descendant if this one is heard as kin.
int StartHeardThread(pthread_t* thread, const pthread_attr_t* attributes, void* (*run)(void*),
                     void* argument);

}  // namespace sureload
