#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "loader/io/reader.h"
#include "loader/storage/cache_folder.h"
#include "sureload/file_system.h"
#include "sureload/spec.h"

namespace sureload {

struct FileCopy {
  std::string key;
  std::string content;
};

/// Gives the copies in the spec's cache, and for other files what `storage` does. A copy is
/// compared with its source before this object first gives it. A stale one is removed, as is one
/// whose file is read past the cache.
class CachedFileSystem : public FileSystem {
 public:
  /// A copy goes by the key that `key_of` gives for its path.
  CachedFileSystem(std::shared_ptr<FileSystem> storage, const Spec& spec,
                   std::function<std::string(const std::string&)> key_of);

  std::unique_ptr<File> Open(const std::string& path, Cache cache) override;
  std::vector<DirectoryEntry> List(const std::string& directory) override {
    return storage_->List(directory);
  }
  bool HasEntries(const std::string& root) override { return storage_->HasEntries(root); }

  /// What to keep of a file whose sample has passed, if anything. It does not block, and the result
  /// shares no memory with `read`.
  [[nodiscard]] std::optional<FileCopy> CopyOf(const FileRead& read) const;
  /// Making room may take long, and notes its progress. Throws OutageError.
  void Keep(const FileCopy& copy) const;

 private:
  [[nodiscard]] std::string KeyOf(const std::string& path) const;
  // Throws what `storage` does.
  bool IsCurrent(const std::string& path, const std::string& key, std::string_view copy);

  std::shared_ptr<FileSystem> storage_;
  std::string root_;
  CacheFolder folder_;
  std::function<std::string(const std::string&)> key_of_;
  // The copies that were compared or made in this run.
  mutable ReadMemory current_;
};

}  // namespace sureload
