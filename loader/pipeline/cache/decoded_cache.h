#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "loader/pipeline/dataset.h"
#include "loader/pipeline/sample.h"
#include "loader/storage/pack_folder.h"

namespace sureload {

/// Finds and keeps what samples' files decode to. An entry goes by the checksum of its file's
/// bytes. Where that is only the manifest's word, the entry is used in place of its file once a
/// stamp shows that the file still has those bytes. Recall, MatchesSource and Store may block, and
/// a call that hangs may outlive the dataset, so they work on copies. Thread-safe, within one
/// process.
class DecodedCache {
 public:
  /// Which entry.
  struct EntryKey {
    std::size_t field = 0;
    std::uint64_t key = 0;
  };
  /// Says that the entry's file had the entry's bytes while it had this stamp.
  struct Stamped {
    EntryKey entry;
    std::uint64_t stamp = 0;
  };

  /// Throws OutageError.
  explicit DecodedCache(const Dataset& dataset);

  /// Lists the sample's files for each field, all as misses. Those that have a key can be recalled.
  /// A file needs none of its bytes for that if the manifest has it.
  [[nodiscard]] std::vector<CachedPart> PartsOf(const Sample& sample) const;
  /// Gives each part its entry, with the rows that the sample `key` needs, or has it filled.
  void Recall(std::vector<CachedPart>& parts, std::uint64_t key);
  /// Gives a part that was to be filled its key and its head, once its file is settled.
  void Seal(CachedPart& part, const FileRead& read) const;
  /// Throws OutageError if it cannot write.
  void Store(const std::vector<CachedPart>& parts, const std::vector<Stamped>& stamps);

  /// Whether this run has seen that the file of the entry `key` has its bytes.
  [[nodiscard]] bool IsCurrent(std::uint64_t key) const { return current_.Find(key).has_value(); }
  void NoteCurrent(std::uint64_t key) { current_.Add(key, {}); }
  /// Asks the storage for the file's stamp. If each of its entries was stored with that, they are
  /// current. Throws what the storage does.
  bool MatchesSource(const std::string& path, const std::vector<EntryKey>& entries);

  /// After the first nothing more is stored, and after the second nothing is recalled either.
  void NoteFailure() { failed_ = true; }
  void Abandon() { failed_ = abandoned_ = true; }
  [[nodiscard]] bool filling() const { return !full_ && !failed_; }
  [[nodiscard]] bool full() const { return full_; }
  [[nodiscard]] bool failed() const { return failed_; }
  [[nodiscard]] const PackFolder& folder() const { return *folder_; }

 private:
  struct CachedField {
    FieldPlan plan;
    /// Null if the field is never cached.
    std::unique_ptr<PackSet> set;
    std::string name;
  };

  void SetKey(CachedPart& part, const FileRead& read) const;
  [[nodiscard]] Region RowsFor(std::size_t field, const CacheEntry& entry, const Shape& shape,
                               const std::optional<Shape>& frame, std::uint64_t key) const;

  std::shared_ptr<const Spec> spec_;
  Augmentation augmentation_;
  std::shared_ptr<PackFolder> folder_;
  std::vector<CachedField> fields_;
  std::shared_ptr<FileSystem> source_;
  ReadMemory current_;
  std::atomic<bool> full_ = false;
  std::atomic<bool> failed_ = false;
  std::atomic<bool> abandoned_ = false;
};

}  // namespace sureload
