#pragma once

#include <memory>
#include <string_view>

#include "loader/storage/cached_file_system.h"
#include "loader/storage/shard_file_system.h"
#include "loader/syntax/text_file.h"
#include "sureload/loader.h"

namespace sureload {

class HttpFileSystem;

/// The file system that a spec's paths are opened in, with its layers put together.
struct Storage {
  struct Options {
    /// Takes the place of the one that the root names.
    std::shared_ptr<FileSystem> file_system;
    std::shared_ptr<const Manifest> manifest;
    /// Look at what is there now, and not at the manifest's offsets or the cache's copies.
    bool audit = false;
    /// Shards that are compressed as a whole may be read, which is slow unless it is in order.
    bool may_stream = false;
    /// A table names the files, perhaps with the extension in another case.
    bool from_table = false;
    std::function<S3Keys(bool refused)> s3_keys;
  };

  /// Throws SpecError or OutageError if the root or a shard cannot be opened.
  Storage(const Spec& spec, const Options& options);

  /// Tells a server's file system of some files that should be there. Call it before any read.
  void Expect(const Spec& spec, std::int64_t samples,
              const std::function<std::vector<std::string>(std::int64_t id)>& files_of) const;

  std::shared_ptr<FileSystem> file_system;
  /// Null unless the spec's cache keeps files.
  std::shared_ptr<const CachedFileSystem> copies;
  /// Null without `shards`.
  std::shared_ptr<const ShardFileSystem> shards;
  /// The files that the manifest lists for this spec; null if there are none.
  std::shared_ptr<const Manifest> listed;
  bool can_list = true;
  /// The members come from the manifest, so listing them would show nothing new.
  bool indexed_shards = false;
  /// What the user should be told.
  std::vector<std::string> notes;

 private:
  void OpenShards(const Spec& spec, const Options& options);

  std::shared_ptr<HttpFileSystem> remote_;
};

}  // namespace sureload
