#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "loader/checks/schema.h"
#include "loader/io/manifest.h"
#include "loader/io/read_memory.h"
#include "loader/samples/sample_index.h"
#include "loader/storage/storage.h"

namespace sureload {

struct DatasetOptions {
  std::shared_ptr<FileSystem> file_system;
  /// Takes the place of the spec's table.
  std::optional<Table> rows;
  /// Look at the files that are there, and not only at those that the manifest lists.
  bool scan = false;
  /// Use the manifest only as a listing.
  bool ignore_checksums = false;
  /// The one field stands for any file at all, as when a folder is checked.
  bool any_file = false;
  /// Find the extremes of each field of each batch, which costs a pass over it.
  bool measure = false;
  /// See Storage::Options.
  bool may_stream = false;
  /// See Listing.
  std::vector<std::string> gone;
  std::optional<std::vector<std::int64_t>> excluded;
};

/// A spec, resolved: all that is needed to load a sample by id. It does not change while samples
/// are being loaded, so threads share it freely.
struct Dataset {
  /// Throws SpecError.
  Dataset(Spec spec, DatasetOptions options);

  /// What the manifest says of the file, if it is to be verified.
  [[nodiscard]] std::optional<ManifestEntry> Expected(const std::string& path) const;

  /// What the user should be told about how the samples were found.
  [[nodiscard]] std::vector<std::string> Notes() const;
  /// Adds the shard and the offset, if the finding's file is a member.
  void Locate(Finding& finding) const;
  /// Damage to the shards themselves, with what the policy says to it.
  [[nodiscard]] std::vector<Finding> ShardFindings() const;

  /// How the field is batched, given what it holds.
  [[nodiscard]] Collate CollateOf(std::size_t field, DType dtype) const;

  const Spec spec;
  const bool ignore_checksums;
  const bool any_file;
  const bool measure;
  /// Whether the caller gave these, so that the spec alone does not describe the dataset.
  const bool own_rows;
  const bool own_file_system;
  const std::shared_ptr<const Manifest> manifest;
  const Storage storage;
  const SampleIndex index;
  /// Null where a manifest, or reading each file only once, makes it needless.
  const std::shared_ptr<ReadMemory> memory;
  Schema schema;
  /// For each field, what most of its files decode to, if that was learnt. `fill` imitates it.
  std::vector<std::optional<Layout>> usual;
};

}  // namespace sureload
