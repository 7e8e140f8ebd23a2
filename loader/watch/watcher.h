#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "loader/io/manifest_locator.h"
#include "loader/io/reader.h"
#include "os/cached_local_files.h"
#include "os/copies.h"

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

/// What the watches on one process's samples share. Thread-safe, but not for use after a fork.
class Watcher {
 public:
  /// Files up to this size are always read whole, and those over the next never held in memory.
  static constexpr std::uint64_t kSmallFile = 512 << 10;
  static constexpr std::uint64_t kLargestCopy = 64 << 20;

  struct Options {
    Io io;
    /// May be null.
    std::shared_ptr<const ManifestLocator> manifest;
    /// The file behind the ReadMemory of a rank's workers, and the samples that it is sized for.
    int memory_descriptor = -1;
    std::int64_t samples = 0;
    /// Folders that hold no data, besides the system's. Each ends with a slash.
    std::vector<std::string> not_data;
    /// The faults of files that the policy lets through.
    std::vector<Reason> kept;
    /// May be null.
    FileActivity* activity = nullptr;
  };

  explicit Watcher(Options options);

  [[nodiscard]] const Options& options() const { return options_; }
  [[nodiscard]] Reader& reader();
  [[nodiscard]] ReadMemory& memory() { return *memory_; }
  [[nodiscard]] const std::shared_ptr<CachedLocalFiles>& cached() const { return cached_; }
  [[nodiscard]] Copies& copies() { return copies_; }

  /// False for code, fonts, settings and the like, unless the manifest lists them.
  [[nodiscard]] bool IsData(const std::string& absolute_path) const;
  [[nodiscard]] bool Keeps(Reason reason) const;
  /// Restarts the sample's time, during work that has a deadline of its own and is done only once.
  void ExtendTime() const;

  /// Whether samples read such a file whole, going by the last one of its ending and about its
  /// size.
  bool IsReadWhole(const std::string& path, std::uint64_t size);
  /// Whether its name alone says so.
  static bool IsAlwaysReadWhole(const std::string& path);
  void NoteUse(const std::string& path, std::uint64_t size, std::uint64_t bytes_read);

  /// What verifying a big file found wrong with it, so that it is not read again for each sample.
  std::optional<Fault> KnownFault(std::uint64_t key);
  void NoteFault(std::uint64_t key, const Fault& fault);

  /// Takes a file of a sample that passed.
  void NoteGood(const std::string& path, std::chrono::nanoseconds changed);
  /// Throws OutageError if the file is gone with all around it.
  void RequireStorage(const std::string& path);

  /// Waits until no other worker is verifying the file. That lasts until the result is dropped.
  [[nodiscard]] std::shared_ptr<void> Claim(std::uint64_t key) const;

 private:
  Options options_;
  std::shared_ptr<ReadMemory> memory_;
  std::shared_ptr<CachedLocalFiles> cached_ = std::make_shared<CachedLocalFiles>();
  Copies copies_;
  std::mutex mutex_;
  std::map<std::pair<std::string, int>, bool> read_whole_;
  std::map<std::uint64_t, Fault> faults_;
  std::string last_good_;
  std::chrono::nanoseconds began_{};
  // Its threads start with the first file.
  std::once_flag started_;
  std::optional<Reader> reader_;
};

}  // namespace sureload
