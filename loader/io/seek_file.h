#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "loader/io/manifest.h"
#include "os/atomic_file.h"
#include "os/descriptor.h"

// The seek tables that go with a manifest. docs/manifest.md describes the file.

namespace sureload {

/// Where a manifest's tables are.
inline std::string SeekPathOf(const std::string& manifest) { return manifest + ".seek"; }
/// The largest table that keeps the file within 2% of the data.
std::size_t RoomForSeekTable(std::uint64_t file_size);

/// Finds tables by the checksum of the bytes that they were made of, so none can be stale. It holds
/// none in memory. What is damaged costs only time, and is told once. Thread-safe.
class SeekFile {
 public:
  /// There need be no such file.
  explicit SeekFile(std::string path);

  [[nodiscard]] bool empty() const { return pages_ == 0; }
  /// Empty if there is no good table. It may block.
  [[nodiscard]] std::string Find(std::uint64_t hash) const;

  void NoteDamage() const { damaged_ = true; }
  /// Empty unless there is damage that no call has told of yet.
  [[nodiscard]] std::string TakeWarning() const;
  /// Empty unless the file was written for another state of the manifest.
  [[nodiscard]] std::string FindStaleness(const Manifest& manifest) const;

 private:
  // Nothing unless it has the checksum that Sealed gave it.
  [[nodiscard]] std::optional<std::string> ReadSealed(std::uint64_t offset, std::uint64_t size,
                                                      std::uint64_t salt) const;

  std::string path_;
  Descriptor file_;
  std::uint64_t directory_ = 0;
  std::uint64_t pages_ = 0;
  std::uint64_t manifest_ = 0;
  mutable std::atomic<bool> damaged_ = false;
  mutable std::atomic<bool> told_ = false;
};

/// Writes tables as they come, and replaces the file when it is done. Methods throw OutageError.
class SeekFileWriter {
 public:
  explicit SeekFileWriter(std::string path) : path_(std::move(path)) {}

  /// An empty table, or a second one for the same bytes, is left out.
  void Add(std::uint64_t hash, std::string_view table);
  /// Takes what `other` has for those of the manifest's files that have no table yet.
  void Adopt(const SeekFile& other, const Manifest& manifest);
  /// Returns the file's size. With no tables there is no file, and an old one goes.
  std::uint64_t Commit(const Manifest& manifest);

 private:
  struct Place {
    std::uint64_t offset = 0;
    std::uint32_t size = 0;
  };

  void Append(std::string_view bytes);

  std::string path_;
  std::optional<AtomicFile> file_;
  std::uint64_t size_ = 0;
  std::unordered_map<std::uint64_t, Place> places_;
};

}  // namespace sureload
