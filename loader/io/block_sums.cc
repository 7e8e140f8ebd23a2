#include "loader/io/block_sums.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "values/record_bytes.h"

namespace sureload {
namespace {

constexpr std::uint64_t kSumSize = 4;
constexpr std::uint64_t kSumsInTable = 1024;

std::uint64_t KeyOfSums(std::uint64_t hash, std::uint64_t table) {
  return Hash(RecordWriter().Number(hash).Number(table).bytes());
}

std::uint32_t SumOfBlock(std::span<const std::byte> block) {
  return static_cast<std::uint32_t>(Hash(block));
}

// Sample after sample comes back to a file's header and directory, so each thread keeps its last
// few tables.
const std::string& FindTable(const std::shared_ptr<const BlockFile>& file, std::uint64_t hash,
                             std::uint64_t table) {
  struct Kept {
    std::weak_ptr<const BlockFile> file;
    std::uint64_t hash = 0;
    std::uint64_t table = 0;
    std::string sums;
  };
  thread_local std::vector<Kept> kept(32);
  Kept& slot = kept[(hash + table) % kept.size()];
  if (slot.hash != hash || slot.table != table || slot.sums.empty() ||
      slot.file.owner_before(file) || file.owner_before(slot.file))
    slot = {file, hash, table, file->Find(KeyOfSums(hash, table))};
  return slot.sums;
}

}  // namespace

void AppendBlockSums(std::span<const std::byte> bytes, std::string& sums) {
  RecordWriter writer;
  for (std::size_t at = 0; at < bytes.size(); at += kBlockSize)
    writer.Number(SumOfBlock(bytes.subspan(at, std::min(kBlockSize, bytes.size() - at))), kSumSize);
  sums += writer.bytes();
}

void BlockFileWriter::AddFile(std::uint64_t hash, std::string_view sums) {
  constexpr std::uint64_t kTableSize = kSumsInTable * kSumSize;
  for (std::uint64_t table = 0; table * kTableSize < sums.size(); ++table)
    Add(KeyOfSums(hash, table), sums.substr(table * kTableSize, kTableSize));
}

void BlockFileWriter::Adopt(const BlockFile& other, const Manifest& manifest) {
  if (other.empty()) return;
  manifest.ForEach([&](std::string_view, const ManifestEntry& entry) {
    if (entry.size < kLeastSizeWithBlocks) return;
    for (std::uint64_t table = 0; table * kSumsInTable * kBlockSize < entry.size; ++table) {
      // The sums of a file are of use only together.
      if (!Copy(other, KeyOfSums(entry.hash, table))) break;
    }
  });
}

std::optional<BlockSums> BlockSums::Listed(std::shared_ptr<const BlockFile> file,
                                           const ManifestEntry& entry) {
  if (!file || file->empty() || entry.size < kLeastSizeWithBlocks) return std::nullopt;
  BlockSums sums;
  sums.file_ = std::move(file);
  sums.hash_ = entry.hash;
  sums.size_ = entry.size;
  return sums;
}

BlockSums::BlockSums(std::span<const std::byte> whole) : size_(whole.size()) {
  AppendBlockSums(whole, sums_);
}

std::optional<std::uint32_t> BlockSums::SumOf(std::uint64_t block) const {
  const std::string_view sums = file_ ? FindTable(file_, hash_, block / kSumsInTable) : sums_;
  const std::uint64_t place = file_ ? block % kSumsInTable : block;
  if (place >= sums.size() / kSumSize) return std::nullopt;
  return RecordReader(sums.substr(place * kSumSize)).Number(kSumSize);
}

bool BlockSums::PartMatches(ByteRange block, std::uint32_t sum, std::uint64_t offset,
                            std::span<const std::byte> part, const Fetch& fetch) {
  const std::uint64_t place = offset - block.offset;
  if (edge_start_ == block.offset && edge_.size() == block.length &&
      std::memcmp(part.data(), &edge_[place], part.size()) == 0)
    return true;
  // Aligned, for a descriptor that was opened with O_DIRECT.
  alignas(kBlockSize) std::array<std::byte, kBlockSize> buffer;
  const auto whole = std::span(buffer).first(block.length);
  fetch(block.offset, whole);
  std::ranges::copy(part, &whole[place]);
  if (SumOfBlock(whole) != sum) return false;
  edge_.assign(whole.begin(), whole.end());
  edge_start_ = block.offset;
  return true;
}

bool BlockSums::Verify(std::uint64_t offset, std::span<const std::byte> bytes,
                       std::uint64_t file_size, const Fetch& fetch, RangeSet& damage) {
  const std::uint64_t end = offset + bytes.size();
  // A reader that goes by the size of a cut file need never meet its end, but does meet its last
  // block.
  const std::uint64_t intact =
      file_size >= size_ ? size_
                         : (std::max<std::uint64_t>(file_size, 1) - 1) / kBlockSize * kBlockSize;
  if (bytes.empty() ? file_size != size_ && end >= file_size : end > intact)
    damage.Add({intact, std::max({file_size, size_, bytes.empty() ? 0 : end}) - intact});
  if (bytes.empty()) return true;
  for (std::uint64_t start = offset / kBlockSize * kBlockSize; start < std::min(end, intact);
       start += kBlockSize) {
    const std::optional<std::uint32_t> expected = SumOf(start / kBlockSize);
    if (!expected) return false;
    const std::uint64_t length = std::min(kBlockSize, size_ - start);
    const std::uint64_t from = std::max(start, offset);
    const auto part = bytes.subspan(from - offset, std::min(start + length, end) - from);
    const bool matches = part.size() == length
                             ? SumOfBlock(part) == *expected
                             : PartMatches({start, length}, *expected, from, part, fetch);
    if (!matches) damage.Add({start, length});
  }
  return true;
}

}  // namespace sureload
