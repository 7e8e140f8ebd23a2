#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "loader/policy/ledger.h"
#include "loader/watch/concurrent_samples.h"
#include "loader/watch/watched_file.h"

namespace sureload {

/// The files of one try at a sample. Thread-safe: a thread that comes late, after Finish, is still
/// refused wrong bytes.
class SampleWatch : public FileListener {
 public:
  struct Options {
    /// The try before this one, or null. Files that its Doubt found changed are read past the
    /// cache.
    std::shared_ptr<const SampleWatch> earlier;
    /// No other try will follow.
    bool last = false;
    /// As for WatchedFile, but only on the sample's own thread.
    bool gives_cut_files = false;
    /// As for WatchedFile.
    bool gives_damage = false;
    /// Is given each file that Python finds absent on the sample's own thread, with no lock held.
    /// May be empty.
    std::function<void(const std::string& name)> on_absence;
  };

  SampleWatch(std::shared_ptr<Watcher> watcher, const Options& options);

  Admission Admit(int directory, const char* path, int flags, Caller caller) override;
  void NoteAbsent(const char* path, Caller caller) override;
  void NoteChange(int directory, const char* path, bool cut) override;
  ssize_t Read(const ReadCall& call, Caller caller) override;
  bool AdmitMap(int descriptor, const FileStatus& status, const FileMap& map,
                Caller caller) override;
  bool Verifies(int descriptor, const FileStatus& status) override;
  bool Verifies(int directory, const char* path) override;
  [[nodiscard]] bool hears_a_sample() const override { return !only_verifies(); }

  [[nodiscard]] const Watcher& watcher() const { return *watcher_; }
  [[nodiscard]] bool only_verifies() const { return watcher_->options().only_verifies; }
  /// For encoded bytes that are about to be decoded.
  std::optional<Finding> ExamineImage(const Array& bytes);
  /// The name of the file that has just these bytes, or "".
  std::string SourceOf(std::span<const std::byte> bytes);
  /// Takes a fault that only the way of decoding shows. Returns whether it rejects the sample, as
  /// it does before the last try whatever the policy says, since the storage comes under doubt
  /// first.
  bool Object(Finding finding);
  /// Whether the file was opened by this name, and a codec has seen it.
  bool HasExamined(const std::string& name);

  /// How a file was found to be absent, from the weakest sign that it mattered to the strongest.
  enum class Want : std::uint8_t {
    /// Libraries look for many files by habit.
    kLookedFor,
    /// Python code asked for it or tried to open it, and so knows.
    kAskedFor,
    /// A library tried to open it, and may not have said that it could not.
    kOpened,
  };
  struct Outcome {
    /// As the sample named them, in the order of their first use. Of thousands, only the last.
    std::vector<std::string> files;
    std::vector<std::pair<std::string, Want>> absent;
    /// The files that only other threads than the sample's own used.
    std::vector<std::pair<std::string, Kin>> used_aside;
    /// The absolute paths of those that it wrote.
    std::vector<std::string> written;
    /// What was recovered or kept.
    std::vector<Finding> findings;
    /// Faults that reject the sample, whatever the dataset made of them.
    std::vector<Finding> verdicts;
    ReadCounts reads;
    /// The first file that lies outside the manifest's folder.
    std::string outsider;
    /// A read has failed, which a library may have left in a buffer that it trusts.
    bool failed_a_read = false;
    /// Damage that another thread than the sample's own met meanwhile, whichever watch heard it.
    std::optional<Finding> disturbance;
    /// Another sample was loading too, so the disturbance may be that one's.
    bool crowded = false;
    /// A library was given a file that has a verdict.
    bool gave_damage = false;

    /// It has nothing but `files` and `reads`.
    [[nodiscard]] bool plain() const {
      return absent.empty() && used_aside.empty() && written.empty() && findings.empty() &&
             verdicts.empty() && outsider.empty() && !failed_a_read && !disturbance;
    }
  };
  /// Ends the try, which `completed` if the dataset raised nothing. Throws what would stop a run.
  Outcome Finish(bool completed);
  /// Whether the sample has used no file and decoded no image, and no damage has been met.
  [[nodiscard]] bool idle() const {
    return clock_ == 0 && !MapGuard::WasTouchedSince(map_mark_) && !concurrent_.disturbed();
  }

  /// Whether `on_absence` has been called.
  [[nodiscard]] bool lacked_a_file() const { return lacked_a_file_; }

  /// Moves on at each use of a file.
  [[nodiscard]] std::int64_t clock() const { return clock_; }
  std::vector<std::string> UsedSince(std::int64_t time);

  /// The following are for after Finish. This one is for a sample that passed.
  void Remember();
  /// Reads what the sample read past the cache, up to a bound. Gives the files that changed, as
  /// recovered from `symptom`. Throws OutageError if one that failed is gone with all around it.
  std::vector<Finding> Doubt(const Fault& symptom);
  /// Null if there is no such file.
  std::shared_ptr<const WatchedFile> Find(const std::string& name);

 private:
  struct Entry {
    std::string name;
    std::string path;
    // Held while the file is checked.
    std::mutex mutex;
    // Null if it was only looked for, or has not been read since an open that was not checked.
    std::shared_ptr<WatchedFile> file;
    // The sample has written it, or it has been replaced since it was checked.
    std::atomic<bool> own = false;
    std::atomic<bool> read = false;
    bool absent = false;
    Want want = Want::kLookedFor;
    Kin kin = Kin::kStranger;
    std::int64_t last_use = 0;
    std::int32_t place = -1;
    bool told = false;
  };
  using Inode = std::pair<dev_t, ino_t>;

  // These need `mutex_`.
  std::shared_ptr<Entry> EntryFor(const std::string& name, const std::string& path, Kin kin);
  void Announce(Entry& entry);
  void ReportOldest();

  std::shared_ptr<WatchedFile> StartWatching(DataFile file, Kin kin);
  Admission AdmitData(const std::string& name, const std::string& path, int flags, Caller caller);
  void TellOfAbsence(const char* path, Caller caller);
  void NoteReplaced(const DataFile& file, bool in_place);
  std::vector<std::shared_ptr<Entry>> Entries();
  std::shared_ptr<Entry> Identify(int descriptor, const FileStatus& status, Kin kin);
  void TellOfFault(Entry& entry, Kin kin) const;
  void Report(Entry& entry, bool completed, Outcome& outcome);
  template <typename Work>
  void Guarded(Work work);

  std::shared_ptr<Watcher> watcher_;
  bool last_;
  bool gives_cut_files_;
  bool gives_damage_;
  std::function<void(const std::string&)> on_absence_;
  bool lacked_a_file_ = false;
  std::chrono::nanoseconds began_;
  ConcurrentSamples concurrent_{!only_verifies()};
  MapGuard::Mark map_mark_ = MapGuard::Now();
  // By path, the files that an earlier try found to have changed; after Doubt, those of this one.
  std::map<std::string, Fault> distrusted_;

  std::mutex mutex_;
  std::deque<std::shared_ptr<Entry>> entries_;
  std::map<std::string, std::shared_ptr<Entry>> by_path_;
  std::map<Inode, std::shared_ptr<Entry>> by_inode_;
  std::atomic<std::int64_t> clock_ = 0;
  // What belongs to no entry, or to one that has been let go.
  Outcome outcome_;
  std::exception_ptr error_;
};

}  // namespace sureload
