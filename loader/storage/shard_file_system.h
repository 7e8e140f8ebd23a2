#pragma once

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "loader/storage/shard_index.h"

namespace sureload {

/// The members of tar files, as if they had been extracted into the root. It keeps no shard open,
/// but for the last few that are compressed as a whole.
class ShardFileSystem : public FileSystem {
 public:
  /// With `mirrored`, a shard may have another version at each read, and the same bytes.
  ShardFileSystem(std::shared_ptr<FileSystem> storage, std::string root, ShardIndex index,
                  bool mirrored)
      : storage_(std::move(storage)),
        root_(std::move(root)),
        index_(std::move(index)),
        mirrored_(mirrored) {}

  std::unique_ptr<File> Open(const std::string& path, Cache cache) override;
  /// That of the member's shard, which is asked only once.
  FileVersion PresentVersion(const std::string& path) override;
  std::vector<DirectoryEntry> List(const std::string& directory) override;
  bool HasEntries(const std::string& root) override { return storage_->HasEntries(root); }

  [[nodiscard]] const ShardIndex& index() const { return index_; }
  /// Tells the bytes that `path` stands for now from any that it stood for before.
  [[nodiscard]] std::string Identity(const std::string& path) const;
  /// A member's place, with its extension in either case.
  [[nodiscard]] std::optional<ManifestEntry> Find(const std::string& member) const;

 private:
  struct OpenStream {
    std::shared_ptr<File> file;
    Cache cache;
  };

  [[nodiscard]] std::string VersionOf(std::string_view shard) const;
  [[nodiscard]] std::string Member(std::string_view path) const;
  std::shared_ptr<File> Stream(const std::string& shard, Compression kind, Cache cache);

  std::shared_ptr<FileSystem> storage_;
  std::string root_;
  ShardIndex index_;
  bool mirrored_;
  std::mutex mutex_;
  std::deque<std::pair<std::string, OpenStream>> streams_;
  std::map<std::string, FileVersion> asked_versions_;
};

}  // namespace sureload
