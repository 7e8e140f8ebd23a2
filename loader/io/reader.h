#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "loader/io/blocking_pool.h"
#include "loader/io/file_read.h"
#include "loader/io/read_memory.h"
#include "loader/io/seek_file.h"
#include "sureload/spec.h"

namespace sureload {

/// Reads files, with retries, deadlines and checksums. Each try opens the file anew, and all
/// but the first go past the cache. Thread-safe.
class Reader {
 public:
  struct Options {
    std::shared_ptr<FileSystem> file_system;
    /// Empty if paths share no root, whose loss would be an outage.
    std::string root;
    Io io;
    Limits limits;
    int cpus = 1;
    bool hash_all = false;
    /// Either may be null.
    std::shared_ptr<ReadMemory> memory;
    std::shared_ptr<const SeekFile> seek_file;
    /// Leave FileRead::block_sums for each file that is large enough.
    bool make_block_sums = false;
    /// Leave FileRead::stamp, for a cache.
    bool make_stamps = false;
  };

  /// Called on one of the reader's threads, with an exception if the run cannot go on. Must not
  /// throw. Never called once the reader is destroyed.
  using Done = std::function<void(std::exception_ptr)>;

  explicit Reader(Options options);
  /// Drops all reads, those asked for later too, and waits for callbacks that are running.
  void Stop() { pool_.Stop(); }

  /// Fills in `file`, which the caller must keep alive and leave alone until `done`.
  void Read(FileRead& file, bool urgent, Done done);
  /// A first read of `open`, on this thread. Unless all is well, it returns false with `file` as it
  /// was.
  bool ReadAtOnce(FileRead& file, std::unique_ptr<File> open);
  /// Reads past the cache, because the bytes showed `suspicion`. Sets `changed` or `settled`.
  void Reread(FileRead& file, const Fault& suspicion, Done done);
  /// Runs other work that may block, as a read is run.
  void Run(BlockingPool::Task task, bool urgent) { pool_.Run(std::move(task), urgent); }
  /// Has later reads compared with this one, which was good.
  void Remember(const FileRead& file, bool examined) const;
  /// Has the file read past the cache from now on.
  void NoteHang(const std::string& path);
  bool HasHung(const std::string& path);
  /// Ends with OutageError if `root` is gone, as `path` having failed suggests.
  void ProbeRoot(const std::string& root, const std::string& path, const Done& then, int retry = 0,
                 std::chrono::nanoseconds delay = {});

 private:
  struct Job;
  struct Attempt;

  void Try(const std::shared_ptr<Job>& job, std::chrono::nanoseconds delay);
  void Judge(const std::shared_ptr<Job>& job, Attempt& attempt);
  void Compare(const FileRead& file, Attempt& attempt) const;
  [[nodiscard]] ReadMemory& MemoryFor(const FileRead& file) const {
    return file.memory ? *file.memory : *options_->memory;
  }

  const std::shared_ptr<const Options> options_;
  // Files whose read hung. It may still hold their pages, and any read through the cache would
  // then hang behind it, in every epoch.
  std::mutex mutex_;
  std::set<std::string> hung_;
  std::atomic<bool> any_hung_ = false;
  BlockingPool pool_;
};

}  // namespace sureload
