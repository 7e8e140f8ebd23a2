#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "loader/io/reader.h"
#include "os/cached_local_files.h"
#include "os/file_status.h"
#include "os/semaphore.h"

namespace sureload {

/// A file's reads, for a thread that waits for each. Dropping it while one runs is fine.
///
/// A first try goes through the library's own descriptor, so a sound file is opened and closed no
/// more often than the program does that. Only retries open it anew.
class AwaitedRead {
 public:
  explicit AwaitedRead(FileRead file);

  /// Looks at the file's status. A regular one is opened with the library's `flags`, and read if it
  /// has at most `largest` bytes.
  void Survey(Reader& reader, const std::shared_ptr<CachedLocalFiles>& cached, int flags,
              std::uint64_t largest);
  /// A first try, through `descriptor` unless that is -1. `cached` may be null.
  void Read(Reader& reader, CachedLocalFiles* cached, Take take, int descriptor,
            const FileStatus& status);
  /// The tries that follow a read of the library's, which showed `suspicion`.
  void Retry(Reader& reader, Take take, const Fault& suspicion);
  void Reread(Reader& reader, Take take, const Fault& suspicion);
  /// Ends with OutageError if the folder is gone.
  void ProbeRoot(Reader& reader, const std::string& root);

  using Wait = Semaphore::Wait;
  /// Waits briefly. Throws what would stop a run.
  Wait Await();
  /// `waiting` is called between the waits.
  void AwaitToTheEnd(const std::function<void()>& waiting = nullptr);

  /// These are for between reads.
  [[nodiscard]] FileRead& file() const { return state_->file; }
  /// What Survey found: the status, the errno that kept it from the file, and the descriptor or -1.
  [[nodiscard]] FileStatus status() const;
  [[nodiscard]] int error() const;
  [[nodiscard]] int descriptor() const;
  Descriptor TakeDescriptor();

 private:
  // What a try leaves besides bytes. One that was abandoned may write to it at any time.
  struct Found {
    Found() = default;
    Found(const Found&) = delete;
    Found& operator=(const Found&) = delete;
    ~Found();

    Take Survey(const std::string& path, CachedLocalFiles& cached, int flags,
                std::uint64_t largest);

    std::mutex mutex;
    FileStatus status{};
    int error = 0;
    Descriptor descriptor;
    std::atomic<bool> opened = false;
  };
  struct State {
    FileRead file;
    Semaphore ended;
    std::exception_ptr error;
  };

  Reader::Done Begin(std::function<Take()> survey);
  bool ReadAtOnce(Reader& reader, CachedLocalFiles& cached, int descriptor,
                  const FileStatus& status) const;

  std::shared_ptr<State> state_;
  std::shared_ptr<Found> found_ = std::make_shared<Found>();
  bool running_ = false;
};

}  // namespace sureload
