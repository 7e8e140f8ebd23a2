#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "os/descriptor.h"
#include "sureload/spec.h"

// Keeps records by key in a few large files of a local disk. docs/cache.md describes the layout.
// Threads and processes share them, and any may be killed at any time. Nothing here verifies a
// record, so each must carry its own key and checksum.

namespace sureload {

/// The bound that a folder's sets keep together. Methods throw OutageError if they cannot write.
class PackFolder {
 public:
  explicit PackFolder(const LocalCache& options);

  [[nodiscard]] const std::string& path() const { return path_; }
  /// The bytes that count against the bound.
  [[nodiscard]] std::uint64_t used() const;

 private:
  friend class PackSet;
  class Lock;

  // These two need the lock. The first returns false if there is no room.
  bool Spend(std::uint64_t size);
  [[nodiscard]] std::uint64_t RemoveIdleSets(std::uint64_t target) const;
  void Require(bool succeeded) const;

  std::string path_;
  std::uint64_t limit_;
  std::mutex mutex_;
  Descriptor count_;
};

/// Records that are of use together, and that go together when no process has them open and another
/// set needs the room. A single record never makes way for another. Thread-safe.
class PackSet {
 public:
  /// Where a record starts. Never 0.
  using Place = std::uint64_t;

  /// Throws OutageError.
  PackSet(std::shared_ptr<PackFolder> folder, const std::string& name);

  /// What a record of this size takes from the bound.
  static std::uint64_t RoomFor(std::uint64_t size);

  [[nodiscard]] std::optional<Place> Find(std::uint64_t key) const;
  /// From `offset` bytes into the record. The count is short if its file ends, or cannot be read.
  [[nodiscard]] std::size_t Read(Place place, std::uint64_t offset, std::span<char> out) const;
  /// Adds the record `head` + `body`, unless the key has one. Returns false if there is no room.
  /// Throws OutageError.
  bool Put(std::uint64_t key, std::string_view head, std::string_view body);
  /// Lets the key have another record, if it is still at `place`. Throws OutageError.
  void Forget(std::uint64_t key, Place place);

 private:
  // One file takes one write at a time.
  static constexpr std::size_t kPacks = 4;

  // The key's slot in the index, or the free one that it would get, with a place of 0.
  struct Slot {
    std::uint64_t offset = 0;
    Place place = 0;
  };
  [[nodiscard]] Slot Search(std::uint64_t key) const;
  void Write(const Slot& slot, std::uint64_t key);

  std::shared_ptr<PackFolder> folder_;
  Descriptor index_;
  std::array<Descriptor, kPacks> packs_;
};

}  // namespace sureload
