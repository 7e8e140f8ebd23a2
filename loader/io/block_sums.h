#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "loader/io/range_set.h"
#include "loader/io/side_file.h"

// A checksum for each block of a file, so that a read of a part can be verified by itself.
// docs/manifest.md describes the file that holds them.

namespace sureload {

/// The size of a page of memory, which is the least that a map can tell apart.
inline constexpr std::uint64_t kBlockSize = 4096;
/// For a smaller file, the sums would take over 0.2% of its size.
inline constexpr std::uint64_t kLeastSizeWithBlocks = 64 << 10;

inline constexpr SideFormat kBlockFormat = {
    "sureload-blocks\t1\n", "block checksums",
    "files that lack good block checksums are verified only as a whole"};

/// Where a manifest's block checksums are.
inline std::string BlockPathOf(const std::string& manifest) { return manifest + ".blocks"; }

class BlockFile : public SideFile {
 public:
  explicit BlockFile(std::string path) : SideFile(std::move(path), kBlockFormat) {}
};

class BlockFileWriter : public SideFileWriter {
 public:
  explicit BlockFileWriter(std::string path) : SideFileWriter(std::move(path), kBlockFormat) {}

  /// `sums` are from AppendBlockSums, and `hash` is their file's checksum.
  void AddFile(std::uint64_t hash, std::string_view sums);
  /// Takes what `other` has for those of the manifest's files that have no sums yet.
  void Adopt(const BlockFile& other, const Manifest& manifest);
};

/// For bytes that start at a block, and end at one or with the file.
void AppendBlockSums(std::span<const std::byte> bytes, std::string& sums);

/// The sums of one file's blocks. Use each copy from one thread at a time.
class BlockSums {
 public:
  /// Fills `out` with the file's bytes from `offset` on, or with any if it fails. `out` starts an
  /// aligned buffer of a whole block.
  using Fetch = std::function<void(std::uint64_t offset, std::span<std::byte> out)>;

  /// Nothing if `file` is null or cannot have any. They are read as they are needed.
  static std::optional<BlockSums> Listed(std::shared_ptr<const BlockFile> file,
                                         const ManifestEntry& entry);
  /// Those of a whole file that is at hand.
  explicit BlockSums(std::span<const std::byte> whole);

  /// Of the file that they were made of.
  [[nodiscard]] std::uint64_t size() const { return size_; }
  /// Whether the sums near that offset can be had.
  [[nodiscard]] bool Covers(std::uint64_t offset) const {
    return SumOf(std::min(offset, size_ - 1) / kBlockSize).has_value();
  }

  /// Verifies each block that `bytes` touch, which were read at `offset` of a file that has
  /// `file_size` bytes now. `fetch` gives the rest of a block that they cover only in part. What
  /// has been added counts as damaged, as does the last block of a cut file. Returns false if a sum
  /// could not be had.
  [[nodiscard]] bool Verify(std::uint64_t offset, std::span<const std::byte> bytes,
                            std::uint64_t file_size, const Fetch& fetch, RangeSet& damage);
  /// Frees the block that Verify keeps.
  void ForgetEdge() { edge_ = std::vector<std::byte>(); }

 private:
  BlockSums() = default;

  [[nodiscard]] std::optional<std::uint32_t> SumOf(std::uint64_t block) const;
  // Whether `block` has that sum with `part` in it, which lies at `offset` of the file.
  bool PartMatches(ByteRange block, std::uint32_t sum, std::uint64_t offset,
                   std::span<const std::byte> part, const Fetch& fetch);

  // Null if they are in `sums_`.
  std::shared_ptr<const BlockFile> file_;
  std::uint64_t hash_ = 0;
  std::uint64_t size_ = 0;
  std::string sums_;
  // The last good block that a read covered in part. The next read often starts in it.
  std::vector<std::byte> edge_;
  std::uint64_t edge_start_ = 0;
};

}  // namespace sureload
