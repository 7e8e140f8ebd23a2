#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <vector>

#include "loader/io/range_set.h"
#include "os/open_files.h"
#include "sureload/record.h"
#include "values/flat.h"

namespace sureload {

struct DataFile;
class Watcher;

/// Verifies all of a file of the manifest, where the reads that samples make of it cannot be: it is
/// mapped, or has no block checksums. That is done once for a rank's run and, for a large file,
/// once for the ranks of a machine. Long work shows its progress on stderr. Thread-safe.
class OnceVerifier {
 public:
  struct Verdict {
    /// With no block checksums, it is empty or all of the file.
    RangeSet damage;
    /// Set if the file could not be read, or a map reaches past where it was cut.
    std::optional<Finding> failure;
    /// The failure is that writes spoilt every try at a read.
    bool written_to = false;
    /// Only the caller that did the reading hears of this.
    std::optional<Finding> recovery;
  };

  explicit OnceVerifier(Watcher& watcher) : watcher_(watcher) {}

  /// `descriptor` may be -1. `waiting` is called many times a second, and may throw.
  Verdict Verify(const DataFile& file, const FileStatus& status, int descriptor,
                 const std::function<void()>& waiting = nullptr);

  struct StandingMaps {
    std::int64_t files = 0;
    /// What was recovered, and what could not be read.
    std::vector<Finding> findings;
  };
  /// Verifies the files that the process has mapped now, and gives the damaged ones to the
  /// watcher's MapGuard.
  StandingMaps VerifyMaps(const std::function<void()>& waiting);
  /// The same for one map. Nothing if the program changes the file itself.
  std::optional<Verdict> VerifyMap(const DataFile& file, const FileStatus& status, int descriptor,
                                   const FileMap& map,
                                   const std::function<void()>& waiting = nullptr);

 private:
  struct Job;

  std::optional<RangeSet> Recall(std::uint64_t key);
  void Remember(std::uint64_t key, const RangeSet& damage);
  void Read(const Job& job, Verdict& verdict);
  bool ReadBlocks(const Job& job, Verdict& verdict);
  void ReadOrAskOtherRanks(const Job& job, Verdict& verdict);
  void ShowProgress(const Job& job, std::uint64_t done);

  Watcher& watcher_;
  std::mutex mutex_;
  // Other ranks find a verdict for as long as somebody holds it.
  std::deque<Flat<ByteRange>> published_;
  std::chrono::steady_clock::duration unshown_{};
  std::uint64_t bytes_done_ = 0;
};

}  // namespace sureload
