#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "codecs/structure.h"
#include "loader/io/blocking_pool.h"
#include "loader/io/manifest.h"
#include "loader/io/read_memory.h"
#include "loader/io/seek_file.h"
#include "sureload/file_system.h"
#include "sureload/spec.h"

namespace sureload {

/// How much of a file a read takes.
enum class Take : std::uint8_t {
  /// Its bytes.
  kWhole,
  /// Its checksum and its structure, piece by piece.
  kStream,
  kStructure,
  /// What FileRead::gather asks for.
  kRanges,
  /// It is not even opened.
  kNothing,
};

/// A file, and all that reading it has shown so far.
struct FileRead {
  /// Relative to the root, or absolute.
  std::string path;
  std::optional<ManifestEntry> expected;
  /// Hash a file that is over the size limit piece by piece, and keep none of it.
  bool may_stream = false;
  /// Gives the place that the first try reads to, if it has the expected size. Unless `bytes` ends
  /// up there, an abandoned read may write to it at any later time.
  std::function<Array()> into;
  /// Decides before each try, on the reading thread and within the deadline. It may fail as a
  /// FileSystem does, and must own all that it touches.
  std::function<Take()> survey;
  /// Its absence needs no second look.
  bool may_be_absent = false;
  /// Compare it with the reader's memory.
  bool may_remember = false;
  /// Asks a big file for the ranges that are wanted of it, or returns false if all is. Like
  /// `survey`, it runs on the reading thread. `selection` tells it from others for this file.
  std::function<bool(FileBytes&)> gather;
  std::string selection;
  /// Once this has expired, nothing more is read and `done` may never be called.
  std::optional<std::weak_ptr<const void>> wanted;

  Take taken = Take::kWhole;
  /// The storage gave all that was asked of it, right or wrong.
  bool arrived = false;
  /// Set also with a `checksum` fault, and unset after streaming.
  std::optional<Array> bytes;
  /// Takes the place of `bytes` after `gather`.
  std::optional<FileBytes> ranges;
  /// For `bytes`; see PartRequest.
  std::string seek_table;
  std::uint64_t size = 0;
  /// Known if the file was verified or streamed, may be remembered, or the reader hashes all files.
  /// With `ranges`, it is of those.
  std::uint64_t hash = 0;
  /// Set if the bytes were not kept for someone else to examine.
  Examination structure;
  /// The file's key in the memory, or 0; and whether that has these very bytes as examined.
  std::uint64_t key = 0;
  bool known_good = false;
  std::optional<std::chrono::system_clock::time_point> modified;
  /// The file cache gave it.
  bool from_copy = false;
  std::optional<Fault> fault;
  /// What was wrong with an earlier read than the one that gave `bytes`.
  std::optional<Fault> earlier_fault;
  /// Set if the bytes are steadily other than those remembered. Either may be the right ones.
  std::optional<Fault> doubt;
  int reads = 0;
  std::string bypass;
  /// Reading again would not help: a read past the cache agreed, or the retries are spent.
  bool settled = false;
  /// The last Reread gave other bytes than before.
  bool changed = false;

  [[nodiscard]] bool complete() const { return taken == Take::kWhole || taken == Take::kStream; }
  [[nodiscard]] bool verified() const { return expected && !fault && complete(); }
  /// These very bytes were decoded in full before, with no fault.
  [[nodiscard]] bool vouched() const { return known_good || (verified() && expected->decoded); }
};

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
  /// Ends with OutageError if `root` is gone, as `path` having failed suggests.
  void ProbeRoot(const std::string& root, const std::string& path, const Done& then, int retry = 0,
                 std::chrono::nanoseconds delay = {});

 private:
  struct Job;
  struct Attempt;

  void Try(const std::shared_ptr<Job>& job, std::chrono::nanoseconds delay);
  void Judge(const std::shared_ptr<Job>& job, Attempt& attempt);
  void Compare(const FileRead& file, Attempt& attempt) const;
  bool HasHung(const std::string& path);

  const std::shared_ptr<const Options> options_;
  // Files whose read hung. It may still hold their pages, and any read through the cache would
  // then hang behind it, in every epoch.
  std::mutex mutex_;
  std::set<std::string> hung_;
  std::atomic<bool> any_hung_ = false;
  BlockingPool pool_;
};

}  // namespace sureload
