#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "os/readers.h"
#include "values/flat.h"
#include "values/hash.h"

namespace sureload {

class Snapshot;

struct ManifestEntry {
  std::uint64_t size = 0;
  std::uint64_t hash = 0;
  /// The file decoded in full when it was indexed. The checksum of a broken file matches too.
  bool decoded = false;
  /// For a member of a tar file: its path, as a view into the Manifest, and where the bytes start.
  std::string_view shard;
  std::uint64_t offset = 0;
};

/// Sizes and checksums by path. docs/manifest.md describes the file. Const use is thread-safe.
class Manifest {
 public:
  /// Throws SpecError if the file is absent, damaged or of a later version.
  static Manifest Read(const std::string& path);
  /// The same, but the processes of a machine share one copy of a large one. Add nothing to it.
  static Manifest Share(const std::string& path);
  /// Replaces `path` atomically. Throws OutageError.
  void Write(const std::string& path, const Readers& readers = {}) const;

  /// Paths must come in strictly ascending bytewise order.
  void Add(std::string_view path, const ManifestEntry& entry);

  /// Where the data was when it was indexed, as seen from the manifest's folder. Only a hint.
  [[nodiscard]] const std::string& root() const { return root_; }
  void set_root(std::string root) { root_ = std::move(root); }

  [[nodiscard]] std::size_t size() const { return hashes_.size(); }
  /// The lengths of all paths, added up.
  [[nodiscard]] std::uint64_t path_bytes() const { return path_bytes_; }
  /// Of the files' checksums.
  [[nodiscard]] std::uint64_t Digest() const { return Hash(std::as_bytes(std::span(hashes_))); }
  [[nodiscard]] std::optional<ManifestEntry> Find(std::string_view path) const;
  /// In order, and only the paths that start with `prefix`.
  void ForEach(const std::function<void(std::string_view, const ManifestEntry&)>& visit,
               std::string_view prefix = "") const;

  /// The entries that lie in these shards. They are shared if this manifest is.
  [[nodiscard]] Manifest OnlyIn(const std::set<std::string_view>& shards) const;
  /// Tells a shared manifest from all others. Empty if it is not shared.
  [[nodiscard]] const std::string& identity() const { return identity_; }
  void Transfer(Snapshot& snapshot);

  [[nodiscard]] const std::deque<std::string>& shards() const { return shards_; }
  [[nodiscard]] bool all_in_shards() const { return members_ == size(); }

 private:
  class Parser;
  static constexpr std::size_t kBlock = 32;

  static Manifest Shared(const std::string& identity, const std::function<Manifest()>& build);
  // Turns `path` into the next one, and returns where that one's record ends.
  std::size_t Advance(std::size_t at, std::string& path) const;
  // The number of blocks that start at or before `path`.
  [[nodiscard]] std::size_t BlocksUpTo(std::string_view path) const;
  [[nodiscard]] ManifestEntry EntryAt(std::size_t index) const;

  // Each path is stored as the length that it shares with the one before, and the rest. The first
  // of each block shares nothing, so blocks can be searched.
  Flat<char> paths_;
  Flat<std::uint64_t> blocks_;
  Flat<std::uint64_t> hashes_;
  // Twice the size, plus one if the file decoded.
  Flat<std::uint64_t> sizes_;
  // These two end with the last member. Shards count from 1, and 0 stands for none.
  Flat<std::uint32_t> shard_numbers_;
  Flat<std::uint64_t> offsets_;
  std::deque<std::string> shards_;
  std::map<std::string, std::uint32_t, std::less<>> numbers_;
  std::size_t members_ = 0;
  std::uint64_t path_bytes_ = 0;
  std::string last_;
  std::string root_;
  std::string identity_;
};

}  // namespace sureload
