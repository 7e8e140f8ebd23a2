#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "loader/watch/awaited_read.h"
#include "loader/watch/loan.h"
#include "loader/watch/watcher.h"
#include "os/listener.h"
#include "sureload/record.h"

namespace sureload {

/// Checks one file that a sample opens, before the library gets it. Use it from one thread at a
/// time.
class WatchedFile {
 public:
  /// `path` is absolute.
  WatchedFile(std::shared_ptr<Watcher> watcher, std::string path,
              const std::optional<ManifestEntry>& expected);

  /// Checks the file unless that is done, and says what to give the library. Throws what would stop
  /// a run. After EINTR, the next call goes on.
  Admission Admit(int flags, bool by_interpreter);
  /// Whether the path has been written to, or given to another file, since the check.
  [[nodiscard]] bool Outdated() const;
  /// As FileListener's. A file that is in the manifest, or was recovered, keeps its checked bytes.
  void Reveal(int descriptor, bool only_if_contended);
  /// Null unless reads of the file itself are to be answered from its checked bytes.
  [[nodiscard]] Loan* loan() { return loan_ ? &*loan_ : nullptr; }
  /// Its descriptors become what they would have been without it.
  void RecallLoan();
  /// Returns false if a library may have got other bytes than the checked ones, past the hooks.
  [[nodiscard]] bool EndLoan();
  /// A handle that outlasts its sample must show what is written to the file later.
  void RevealToKeptHandles();
  /// Frees the bytes, once the sample is over.
  void Release();
  /// Reads past the cache, because the sample showed `symptom`, and keeps the bytes for the next
  /// Admit. Returns whether they changed.
  bool Doubt(const Fault& symptom);
  /// Has later reads compared with this one.
  void Remember() const;

  /// False for folders, devices and pipes, and if the file could not be looked at.
  [[nodiscard]] bool regular() const { return S_ISREG(status_.st_mode); }
  [[nodiscard]] bool Is(const FileStatus& status) const;
  [[nodiscard]] std::uint64_t size() const { return status_.st_size; }
  /// Whether Admit has come to an end. The following are for then.
  [[nodiscard]] bool checked() const { return stage_ == Stage::kChecked; }
  [[nodiscard]] const FileRead& read() const { return read_.file(); }
  [[nodiscard]] const std::optional<Fault>& fault() const { return fault_; }
  /// The policy lets the library have the file in spite of its fault.
  [[nodiscard]] bool kept() const { return kept_; }
  /// It was read whole, but the bytes were released, and no later read gave them again.
  [[nodiscard]] bool lost_bytes() const {
    return read().taken == Take::kWhole && !read().bytes && !copy_;
  }
  [[nodiscard]] bool verified() const { return verified_; }
  [[nodiscard]] bool examined() const { return examination_.known; }

 private:
  enum class Stage : std::uint8_t { kNew, kSurveying, kReading, kChecked };

  bool Settle(bool interruptible);
  void Plan();
  void PlanPartialUse();
  void Judge(bool fresh);
  void Conclude();
  [[nodiscard]] Take FullTake() const;
  [[nodiscard]] Admission OpenPipe(int flags);
  [[nodiscard]] Admission HandOver(int flags, bool by_interpreter);
  void MakeCopy();

  std::shared_ptr<Watcher> watcher_;
  AwaitedRead read_;
  Stage stage_ = Stage::kNew;
  bool rereading_ = false;
  FileStatus status_{};
  // Set for a file of which samples read only parts, and which is checked once a run.
  std::uint64_t once_key_ = 0;
  std::shared_ptr<void> claim_;
  Examination examination_;
  std::optional<Fault> fault_;
  bool kept_ = false;
  bool verified_ = false;
  std::optional<Loan> loan_;
  bool bypassed_ = false;
  std::shared_ptr<Copy> copy_;
  std::vector<int> handed_over_;
};

}  // namespace sureload
