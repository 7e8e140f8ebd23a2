#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "loader/policy/ledger.h"
#include "loader/watch/awaited_read.h"
#include "loader/watch/watcher.h"
#include "os/listener.h"
#include "sureload/record.h"

namespace sureload {

/// Checks one file during one try at a sample. The library has the file itself. Each of its reads
/// is verified against block checksums: those of the manifest, or those of the bytes that were read
/// ahead and checked as the file was opened. A read of wrong bytes fails with EIO.
///
/// watched_file.cc has the checks of the file as a whole, and watched_reads.cc those of the
/// library's reads and maps. Use it from one thread at a time. Methods throw what would stop a run.
class WatchedFile {
 public:
  struct Options {
    /// The file was written during the sample, so what earlier reads gave says nothing.
    std::chrono::nanoseconds sample_began{};
    /// Why the cache must not be used for the first read.
    std::optional<Fault> distrust;
    /// A file that is cut short or blank is given to the library all the same.
    bool gives_cut_file = false;
    /// So is any damaged file of a format that holds one sample, such as a photo. Its fault still
    /// rejects the sample. This is for a stream, whose generator an error would end.
    bool gives_damage = false;
  };

  WatchedFile(std::shared_ptr<Watcher> watcher, DataFile file, Options options);

  /// Checks the file unless that is done, and says what to give the library. After EINTR, the next
  /// call goes on.
  Admission Open(int flags, bool interruptible);
  /// Whether the path has been written to, or given to another file, since the check.
  [[nodiscard]] bool Outdated() const;
  /// As FileListener's. `lock` is released while the library's own read runs.
  ssize_t Read(const ReadCall& call, std::unique_lock<std::mutex>& lock);
  /// Returns whether the library may have the map.
  bool AdmitMap(int descriptor, const FileStatus& status, const FileMap& map);

  /// Ends the sample's use of the file, which `completed` if the dataset raised nothing. A thread
  /// of a pool may go on reading for another sample, and is checked as before.
  void Finish(bool completed);
  /// Has later reads compared with this one.
  void Remember() const;
  /// Reads what the sample has read past the cache, because it showed `symptom`. That takes at most
  /// about `room` bytes, which it lowers. Gives the recovery if they changed.
  std::optional<Finding> Doubt(const Fault& symptom, std::uint64_t& room);

  [[nodiscard]] const DataFile& file() const { return file_; }
  [[nodiscard]] const FileStatus& status() const { return status_; }
  /// False for folders, devices and pipes, and if the file could not be looked at.
  [[nodiscard]] bool regular() const { return S_ISREG(status_.st_mode); }
  [[nodiscard]] std::uint64_t size() const { return status_.st_size; }
  /// Whether no check is under way. The following are for then.
  [[nodiscard]] bool checked() const { return stage_ == Stage::kChecked; }
  /// Of the file as a whole. It holds bytes only after Doubt.
  [[nodiscard]] const FileRead& read() const { return read_.file(); }
  /// Its event is kKept if the policy lets the library have the bytes all the same.
  [[nodiscard]] const std::optional<Finding>& fault() const { return fault_; }
  [[nodiscard]] bool kept() const { return fault_ && fault_->event == Event::kKept; }
  [[nodiscard]] const std::optional<Finding>& recovery() const { return recovery_; }
  [[nodiscard]] bool examined() const { return examination_.known && !changing_; }
  /// Whether a read of the library's has been failed.
  [[nodiscard]] bool refused_a_read() const { return refused_a_read_; }
  /// Whether the library gets the file in spite of its fault, by `gives_damage`.
  [[nodiscard]] bool GivesDamage() const;
  void CountRead(ReadCounts& counts) const;

  /// What Doubt has read: all of the file, or the ranges that the sample read, joined.
  [[nodiscard]] const std::optional<Array>& doubted_bytes() const { return doubted_bytes_; }
  /// What Doubt found wrong with the structure of a file that it did not read whole.
  [[nodiscard]] const std::optional<Fault>& structure_fault() const { return structure_fault_; }
  /// Has a fault that is blamed on the file say which part the sample used, unless that is all.
  void Localize(Fault& fault) const;

 private:
  enum class Stage : std::uint8_t { kNew, kSurveying, kReading, kChecked };
  // What the library's reads are compared with.
  enum class Basis : std::uint8_t { kNothing, kReadAhead, kManifestBlocks, kVerifiedOnce };

  // The file as a whole.
  bool Settle(int flags, bool interruptible);
  Admission OpenPipe(int flags);
  void Plan();
  void PlanPartialUse();
  void ReadWhole(int descriptor);
  void Judge(bool fresh);
  void Conclude();
  void SetFault(Finding fault, bool may_keep);
  bool StandsAside(int except);
  [[nodiscard]] std::uint64_t KeyOf(std::string_view what) const;
  [[nodiscard]] bool UsesOnlyAPart() const;
  std::optional<Finding> DoubtWhole(const Fault& symptom);
  std::optional<Finding> DoubtParts(const Fault& symptom, std::uint64_t& room);

  // The library's reads.
  void TakeAsOpened(const FileStatus& status);
  void Adopt(int descriptor, const FileStatus& status);
  void ChooseBasis(const ReadCall& call, std::uint64_t start);
  void TakeVerdict(const OnceVerifier::Verdict& verdict);
  RangeSet FindWrongBlocks(const ReadCall& call, ByteRange got);
  bool Mend(const ReadCall& call, ByteRange wanted, const RangeSet& wrong, const Fault& suspicion);
  bool JudgeWrongBlocks(const ReadCall& call, ByteRange got, RangeSet wrong);
  ssize_t JudgeRead(const ReadCall& call, ByteRange got);
  ssize_t JudgeFailedRead(const ReadCall& call, ByteRange asked, int error, bool happened);
  void NoteUse(int descriptor, ByteRange got);
  ssize_t Refuse(const ReadCall& call, std::uint64_t start);

  std::shared_ptr<Watcher> watcher_;
  DataFile file_;
  Options options_;
  AwaitedRead read_;
  Stage stage_ = Stage::kNew;
  bool rereading_ = false;
  FileStatus status_{};
  bool opened_in_sample_ = false;

  Examination examination_;
  // The examination's fault lies in the values, so it concerns a sample that reads most of them.
  bool fault_in_values_ = false;
  std::optional<Finding> fault_;
  std::optional<Finding> recovery_;
  // Every open and read fails, and not only those of the damaged blocks.
  bool refuses_all_ = false;
  bool refused_a_read_ = false;
  // The file differs from the manifest, and its blocks say where.
  bool damaged_somewhere_ = false;
  // It is being changed on purpose.
  bool changing_ = false;

  Basis basis_ = Basis::kNothing;
  std::optional<BlockSums> sums_;
  bool matched_whole_ = false;
  bool some_read_unverified_ = false;
  bool mapped_ = false;
  RangeSet used_;
  std::uint64_t bytes_used_ = 0;

  std::optional<Array> doubted_bytes_;
  std::optional<Fault> structure_fault_;
};

}  // namespace sureload
