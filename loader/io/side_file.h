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

// The files beside a manifest, which hold tables that are looked up one at a time.
// docs/manifest.md describes the layout.

namespace sureload {

/// What tells one kind of side file from another.
struct SideFormat {
  /// The first line, with the version.
  std::string_view magic;
  /// Names the file in errors, as in "seek tables".
  std::string_view role;
  /// What happens without it. It follows "so".
  std::string_view loss;
};

/// Finds tables by a key that comes from the checksum of the bytes that they were made of, so none
/// can be stale. It holds none in memory, and tells of damage once. Thread-safe.
class SideFile {
 public:
  /// The room that a table takes in the file besides its own.
  static constexpr std::size_t kOverhead = 48;

  /// There need be no such file.
  SideFile(std::string path, const SideFormat& format);

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] bool empty() const { return pages_ == 0; }
  /// Empty if there is no good table. It may block.
  [[nodiscard]] std::string Find(std::uint64_t key) const;
  [[nodiscard]] bool WasWrittenFor(const Manifest& manifest) const {
    return manifest_ == manifest.Digest();
  }

  void NoteDamage() const { damaged_ = true; }
  /// Empty unless there is damage that no call has told of yet.
  [[nodiscard]] std::string TakeWarning() const;

 private:
  // Nothing unless it has the checksum that Sealed gave it.
  [[nodiscard]] std::optional<std::string> ReadSealed(std::uint64_t offset, std::uint64_t size,
                                                      std::uint64_t salt) const;

  std::string path_;
  SideFormat format_;
  Descriptor file_;
  std::uint64_t size_ = 0;
  std::uint64_t directory_ = 0;
  std::uint64_t pages_ = 0;
  std::uint64_t manifest_ = 0;
  mutable std::atomic<bool> damaged_ = false;
  mutable std::atomic<bool> told_ = false;
};

/// Writes tables as they come, and replaces the file when it is done. Methods throw OutageError.
class SideFileWriter {
 public:
  SideFileWriter(std::string path, const SideFormat& format)
      : path_(std::move(path)), format_(format) {}

  /// An empty table, or a second one for the same key, is left out.
  void Add(std::uint64_t key, std::string_view table);
  /// Takes the table that `other` has for the key, unless there is one already. Returns whether
  /// there is one now.
  bool Copy(const SideFile& other, std::uint64_t key);
  /// Returns the file's size. With no tables there is no file, and an old one goes.
  std::uint64_t Commit(const Manifest& manifest, const Readers& readers = {});

 private:
  struct Place {
    std::uint64_t offset = 0;
    std::uint32_t size = 0;
  };

  void Append(std::string_view bytes);

  std::string path_;
  SideFormat format_;
  std::optional<AtomicFile> file_;
  std::uint64_t size_ = 0;
  std::unordered_map<std::uint64_t, Place> places_;
};

}  // namespace sureload
