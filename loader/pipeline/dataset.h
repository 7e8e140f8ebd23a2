#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "codecs/decode.h"
#include "loader/checks/schema.h"
#include "loader/io/block_sums.h"
#include "loader/io/manifest.h"
#include "loader/io/read_memory.h"
#include "loader/io/seek_file.h"
#include "loader/pipeline/file_warnings.h"
#include "loader/pipeline/mapping.h"
#include "loader/samples/sample_index.h"
#include "loader/spec/roles.h"
#include "loader/storage/storage.h"
#include "loader/transforms/chain.h"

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
  bool keep_ends = false;
  /// Set if samples go through a function of the user's.
  std::shared_ptr<Mapping> map;
  /// Leave a new table in FileRead::seek_table, for each file that decoded.
  bool make_seek_tables = false;
  /// The same for FileRead::block_sums.
  bool make_block_sums = false;
  /// See LoaderOptions.
  std::function<S3Keys(bool refused)> s3_keys;
};

/// How one field is made, as far as the spec says.
struct FieldPlan {
  /// What findings call it.
  std::string label;
  Decoding decoding;
  Decoded (*decode)(FileBytes& file, const DecodeRequest& request) = Decode;
  /// The first field whose decode of a file would serve this one too.
  std::size_t decode_group = 0;
  /// Each array of a file is a part of the field. Too large a file is then only examined.
  bool takes_every_array = false;
  Chain chain;
  /// Its files' arrays may leave in another shape than they came, and each on its own.
  bool reshaped = false;
  /// Some field has `rows_of` this one.
  bool followed = false;
  /// In any way at all, the batch may not hold what was decoded.
  bool altered = false;
  /// Its transforms may be given only the pixels that they read, if no check needs the others.
  bool takes_crops = false;
  /// It is a photo with labels, and the spec does not say what its EXIF rotation means for them.
  bool weighs_exif = false;
  /// Whether the decoded cache keeps it, and after how many steps at most.
  bool cached = false;
  std::size_t leading_steps = 0;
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
  [[nodiscard]] std::vector<std::string> Warnings() const;
  /// What must be settled before training, as far as that shows without loading a sample.
  [[nodiscard]] std::vector<Refusal> Refusals() const;
  /// Those of them that are about files which would give no sample.
  [[nodiscard]] std::vector<Refusal> ListingRefusals() const;
  /// Those that loading has given, and that no call has returned yet. Thread-safe.
  [[nodiscard]] std::vector<std::string> TakeWarnings() const;
  /// Adds the shard and the offset, if the finding's file is a member.
  void Locate(Finding& finding) const;
  /// Damage to the shards themselves, with what the policy says to it.
  [[nodiscard]] std::vector<Finding> ShardFindings() const;

  /// What a batch is made of: the spec's fields, or what `map` has been found to return.
  [[nodiscard]] const std::vector<Field>& outputs() const {
    return map ? map->outputs : spec.fields;
  }

  /// For reads, which may outlive the dataset if they hang.
  const std::shared_ptr<const Spec> shared_spec;
  const Spec& spec;
  const Augmentation augmentation;
  const std::vector<FieldPlan> plans;
  const std::shared_ptr<Mapping> map;
  /// Every byte of a file is to be read, wanted or not.
  const bool scan;
  const bool ignore_checksums;
  const bool measure;
  const bool make_seek_tables;
  const bool make_block_sums;
  /// Whether the caller gave these, so that the spec alone does not describe the dataset.
  const bool own_rows;
  const bool own_file_system;
  const std::shared_ptr<const Manifest> manifest;
  /// Null without a manifest, and in a scan.
  const std::shared_ptr<const SeekFile> seek_file;
  const std::shared_ptr<const BlockFile> block_file;
  const Storage storage;
  const SampleIndex index;
  /// For the files that no manifest lists; beside one, a million at most. Null in a scan, which
  /// reads each file only once.
  const std::shared_ptr<ReadMemory> memory;
  /// The spec's, with the default action that suits the loader's order.
  Policy policy;
  Schema schema;
  /// For each field, what most of its files decode to, if that was learnt. `fill` imitates it.
  std::vector<std::optional<Layout>> usual;
  /// For each field of sound, the rate that its files must have; otherwise 0.
  std::vector<std::int64_t> rates;
  /// Pairs of a picture and its labels, whose own steps move them alike if their sizes suit.
  std::vector<std::pair<std::size_t, std::size_t>> ties;

  mutable FileWarnings cache_warning{1};
};

/// How the field is batched, given what it holds.
Collate CollateOf(const Field& field, DType dtype);

/// Throws PolicyError if the action of one of the findings is `fail`.
void StopAtFail(const std::vector<Finding>& findings);

}  // namespace sureload
