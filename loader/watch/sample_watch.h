#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "loader/policy/ledger.h"
#include "loader/watch/watched_file.h"

namespace sureload {

/// The files of one try at a sample. Until Finish, it is thread-safe.
class SampleWatch : public FileListener {
 public:
  /// A second try gets the bytes that Doubt read for `earlier`, which may be null. `last` says that
  /// no other try will follow.
  SampleWatch(std::shared_ptr<Watcher> watcher, std::shared_ptr<SampleWatch> earlier, bool last);

  Admission Admit(int directory, const char* path, int flags, bool by_interpreter) override;
  void NoteAbsent(const char* path, bool by_interpreter) override;
  std::optional<std::size_t> Serve(int descriptor, std::span<std::byte> out,
                                   std::optional<std::int64_t> offset) override;
  void NoteRead(int descriptor, std::uint64_t bytes, int error) override;
  void Reveal(int descriptor, bool only_if_contended) override;

  /// For encoded bytes that are about to be decoded.
  std::optional<Finding> ExamineImage(const Array& bytes);
  /// Takes a fault that only the way of decoding shows. Returns whether it rejects the sample, as
  /// it does before the last try whatever the policy says, since the storage comes under doubt
  /// first.
  bool Object(Finding finding);
  /// Whether the file was opened by this name, and a codec has seen it.
  bool HasExamined(const std::string& name);
  std::optional<std::uint64_t> SizeOf(const std::string& name);

  /// How a file was found to be absent, from the weakest sign that it mattered to the strongest.
  enum class Want : std::uint8_t {
    /// Libraries look for many files by habit.
    kLookedFor,
    /// Python code asked for it or tried to open it, and so knows.
    kAskedFor,
    /// A library tried to open it, and may not have said that it could not.
    kOpened,
  };
  struct Absence {
    std::string name;
    Want want = Want::kLookedFor;
  };
  struct Outcome {
    /// As the sample named them, in the order of their first use.
    std::vector<std::string> files;
    std::vector<Absence> absent;
    /// What was recovered or kept.
    std::vector<Finding> findings;
    /// Faults that reject the sample, whatever the dataset made of them.
    std::vector<Finding> verdicts;
    ReadCounts reads;
    /// The first file that lies outside the manifest's folder.
    std::string outsider;
  };
  /// Ends the try. Throws what would stop a run.
  Outcome Finish();
  /// Whether the sample has used no file, and decoded no image.
  [[nodiscard]] bool idle() const { return clock_ == 0; }

  /// Moves on at each use of a file.
  [[nodiscard]] std::int64_t clock() const { return clock_; }
  std::vector<std::string> UsedSince(std::int64_t time);

  /// The following are for after Finish. This one is for a sample that passed.
  void Remember();
  /// Reads each file past the cache. Gives those that changed, as recovered from `symptom`. Throws
  /// OutageError if one that failed is gone with all around it.
  std::vector<Finding> Doubt(const Fault& symptom);
  /// What Doubt read of the file. Null if there is no such file.
  const WatchedFile* Find(const std::string& name);

 private:
  struct Entry {
    std::string name;
    std::string path;
    // Held while the file is checked.
    std::mutex mutex;
    // Null if it was only looked for, or was opened before the sample.
    std::shared_ptr<WatchedFile> file;
    bool written = false;
    bool absent = false;
    Want want = Want::kLookedFor;
    // It was used, but not checked.
    bool unseen = false;
    int read_error = 0;
    std::uint64_t bytes_read = 0;
    std::int64_t last_use = 0;
    std::int32_t place = -1;
  };

  Entry& EntryFor(const std::string& name, const std::string& path);
  void Announce(Entry& entry);
  Entry* Identify(int descriptor);
  Admission AdmitData(const std::string& name, const std::string& path, int flags,
                      bool by_interpreter);
  std::shared_ptr<WatchedFile> StartWatching(const std::string& path, bool anew = false);
  void Report(Entry& entry, Outcome& outcome);
  template <typename Work>
  void Guarded(Work work);

  std::shared_ptr<Watcher> watcher_;
  std::shared_ptr<SampleWatch> earlier_;
  bool last_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Entry>> entries_;
  std::map<std::string, Entry*> by_path_;
  // Null for what is no data file. Any open may give a number a new meaning, and clears this.
  std::map<int, Entry*> by_descriptor_;
  std::atomic<std::int64_t> clock_ = 0;
  std::atomic<bool> lent_ = false;
  bool finished_ = false;
  Outcome outcome_;
  std::exception_ptr error_;
};

}  // namespace sureload
