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
class AwaitedRead {
 public:
  explicit AwaitedRead(FileRead file);

  /// Looks at the file's status, and reads it if it is a regular one of at most `largest` bytes.
  void Survey(Reader& reader, const std::shared_ptr<CachedLocalFiles>& cached,
              std::uint64_t largest);
  /// `cached` may be null.
  void Read(Reader& reader, CachedLocalFiles* cached, Take take);
  void Reread(Reader& reader, Take take, const Fault& suspicion);
  /// Ends with OutageError if the folder is gone.
  void ProbeRoot(Reader& reader, const std::string& root);

  using Wait = Semaphore::Wait;
  /// Waits briefly. Throws what would stop a run.
  Wait Await();
  void AwaitToTheEnd();

  /// These are for between reads.
  [[nodiscard]] FileRead& file() const { return state_->file; }
  [[nodiscard]] FileStatus status() const;
  /// Whether the last read was of a local disk's file, from the kernel's cache.
  [[nodiscard]] bool was_cached() const { return was_cached_; }

 private:
  // What a try leaves besides bytes. One that was abandoned may write to it at any time.
  struct Found {
    std::mutex mutex;
    FileStatus status{};
  };
  struct State {
    FileRead file;
    Semaphore ended;
    std::exception_ptr error;
  };

  Reader::Done Begin(std::function<Take()> survey);

  std::shared_ptr<State> state_;
  std::shared_ptr<Found> found_ = std::make_shared<Found>();
  bool running_ = false;
  bool was_cached_ = false;
};

}  // namespace sureload
