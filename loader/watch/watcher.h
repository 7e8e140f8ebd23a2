#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "loader/io/manifest_locator.h"
#include "loader/io/reader.h"
#include "loader/watch/map_guard.h"
#include "loader/watch/once_verifier.h"
#include "loader/watch/own_writes.h"
#include "os/cached_local_files.h"
#include "os/listener.h"

namespace sureload {

/// Where a process says what its sample is doing with files, for when it can no longer say.
/// sureload.torch lays out the same members.
struct FileActivity {
  /// Seconds on the monotonic clock from which the sample's time counts, or 0 between samples.
  double since;
  std::int64_t slot;
  /// The place in `paths` of the file that we are waiting for, or -1.
  std::int32_t waiting_for;
  /// The bytes used of `paths`, in which each path ends with a zero.
  std::int32_t length;
  std::array<char, 4096> paths;

  void Begin(std::int64_t new_slot);
  void RestartClock();
};

/// A data file, and what the manifest says of it.
struct DataFile {
  /// Absolute.
  std::string path;
  ManifestLocator::Place place;

  [[nodiscard]] const std::optional<ManifestEntry>& expected() const { return place.entry; }
  /// False if the path leads to a listed file by a link of another name.
  [[nodiscard]] bool has_listed_name() const { return path.ends_with("/" + place.name); }
};

/// What the watches on one process's samples share. Thread-safe, but not for use after a fork.
class Watcher : public WriteListener {
 public:
  /// Files up to this size are always read ahead, and those over the next never are.
  static constexpr std::uint64_t kSmallFile = 512 << 10;
  static constexpr std::uint64_t kLargestReadAhead = 64 << 20;
  /// The ReadMemory has room for 16 files for each, whatever the dataset's length.
  static constexpr std::int64_t kRememberedSamples = 1 << 20;

  struct Options {
    Io io;
    /// May be null.
    std::shared_ptr<const ManifestLocator> manifest;
    /// The file behind the ReadMemory of a rank's workers, or -1.
    int memory_descriptor = -1;
    /// Folders that hold no data, besides the system's. Each ends with a slash.
    std::vector<std::string> not_data;
    /// The faults of files that the policy lets through.
    std::vector<Reason> kept;
    /// May be null.
    FileActivity* activity = nullptr;
    /// For code that is no sample: files are compared with the manifest, and nothing more.
    bool only_verifies = false;
  };

  /// With a manifest, it hears of the process's writes from now on.
  static std::shared_ptr<Watcher> Make(Options options);
  explicit Watcher(Options options);

  [[nodiscard]] const Options& options() const { return options_; }
  [[nodiscard]] Reader& reader();
  [[nodiscard]] ReadMemory& memory() { return *memory_; }
  [[nodiscard]] const std::shared_ptr<ReadMemory>& shared_memory() const { return memory_; }
  [[nodiscard]] const std::shared_ptr<CachedLocalFiles>& cached() const { return cached_; }
  [[nodiscard]] OnceVerifier& once() { return once_; }
  [[nodiscard]] OwnWrites& own_writes() { return own_writes_; }
  [[nodiscard]] MapGuard& maps() { return maps_; }
  /// Nothing for a file that the manifest lacks, or has no blocks of.
  [[nodiscard]] std::optional<BlockSums> BlocksOf(const DataFile& file) const;
  /// Empty unless the block checksums are damaged, and no call has said so.
  [[nodiscard]] std::string TakeWarning() const;

  /// False for what lies among the system's files and the installed code, unless the manifest
  /// lists it.
  [[nodiscard]] bool IsData(const std::string& absolute_path) const;
  [[nodiscard]] DataFile Locate(std::string absolute_path) const;
  /// The file behind a descriptor, unless it is no data.
  std::optional<DataFile> Identify(int descriptor, const FileStatus& status);
  /// The same for a file of which only the path that links lead to is known.
  std::optional<DataFile> LocateOpenFile(const std::string& real_path, const FileStatus& status);
  /// A descriptor that is read in a later sample does not show by which link it was opened.
  void NoteOpened(const DataFile& file, const FileStatus& status);

  [[nodiscard]] bool Keeps(Reason reason) const;
  bool HasHung(const std::string& path);
  /// Restarts the sample's time, during work that has a deadline of its own and is done only once.
  void ExtendTime() const;

  /// Whether the last sample that opened a file of this ending and about this size read most of it.
  std::optional<bool> WasReadWhole(const std::string& path, std::uint64_t size);
  void NoteUse(const std::string& path, std::uint64_t size, bool whole);

  void NoteWrite(int descriptor, const FileStatus& status, ByteRange range,
                 bool by_sample) override;

  /// Takes a file of the manifest that has been checked.
  void NoteChecked(const DataFile& file);
  /// For each ending of which no file has been: a few words that name the manifest's files.
  [[nodiscard]] std::vector<std::string> UncheckedKinds() const;

  /// Takes a file of a sample that passed.
  void NoteGood(const std::string& path, std::chrono::nanoseconds changed);
  /// Throws OutageError if the file is gone with all around it.
  void RequireStorage(const std::string& path);

 private:
  struct KnownFile {
    std::optional<DataFile> file;
    std::chrono::nanoseconds changed{};
  };

  void Know(const std::optional<DataFile>& file, const FileStatus& status);

  Options options_;
  std::shared_ptr<ReadMemory> memory_;
  std::shared_ptr<const BlockFile> blocks_;
  std::shared_ptr<CachedLocalFiles> cached_ = std::make_shared<CachedLocalFiles>();
  OnceVerifier once_{*this};
  OwnWrites own_writes_{*memory_};
  MapGuard maps_;
  std::chrono::nanoseconds began_ = FileClock();
  std::atomic<std::uint64_t> entries_searched_ = 0;

  std::mutex mutex_;
  std::map<std::pair<std::string, int>, bool> read_whole_;
  std::map<std::pair<dev_t, ino_t>, KnownFile> known_;
  std::string last_good_;

  // Its threads start with the first file.
  std::once_flag starting_;
  std::atomic<bool> started_ = false;
  std::optional<Reader> reader_;
};

}  // namespace sureload
