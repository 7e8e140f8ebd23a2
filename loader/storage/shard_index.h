#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "codecs/compression.h"
#include "loader/io/manifest.h"
#include "loader/storage/shard_names.h"
#include "sureload/record.h"

namespace sureload {

/// Where each member of a spec's shards lies.
struct ShardIndex {
  /// By the path that fields use. Only sizes and places count, and after a scan the hash, which is
  /// of the header.
  std::shared_ptr<const Manifest> members;
  /// The shards that are compressed as a whole, whose offsets are of their contents.
  std::map<std::string, Compression, std::less<>> compressed;
  /// Each shard's File::version when it was scanned. Checksums guard a manifest's offsets instead.
  std::map<std::string, std::string, std::less<>> versions;
  /// Damage to the shards themselves, and what was recovered from.
  std::vector<Finding> findings;
};

/// Reads the headers of all shards, several at a time. Throws SpecError for a name that is repeated
/// or, unless it `may_stream`, a compressed shard; and OutageError for one that cannot be read.
ShardIndex ScanShards(const Spec& spec, const ShardNames& names,
                      const std::shared_ptr<FileSystem>& storage, bool may_stream);

/// Whether the scan found members that the spec's paths match, and that the manifest lacks.
bool HasNewMembers(const Spec& spec, const ShardIndex& scanned, const Manifest& manifest);

/// The manifest's entries that lie in these shards; null if there are none.
std::shared_ptr<const Manifest> MembersIn(const std::shared_ptr<const Manifest>& manifest,
                                          const ShardNames& names);

}  // namespace sureload
