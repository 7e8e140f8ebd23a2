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
    std::uint64_t key = 0;
    std::string sums;
  };
  thread_local std::vector<Kept> kept(32);
  const std::uint64_t key = KeyOfSums(hash, table);
  Kept& slot = kept[(hash + table) % kept.size()];
  if (slot.key != key || slot.sums.empty() || slot.file.lock() != file)
    slot = {file, key, file->Find(key)};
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

std::optional<std::uint32_t> BlockSums::SumOf(std::uint64_t block) {
  const auto at_hand = [&] { return block >= first_ && block - first_ < sums_.size() / kSumSize; };
  if (!at_hand() && file_) {
    sums_ = FindTable(file_, hash_, block / kSumsInTable);
    first_ = block / kSumsInTable * kSumsInTable;
  }
  if (!at_hand()) return std::nullopt;
  return RecordReader(std::string_view(sums_).substr((block - first_) * kSumSize)).Number(kSumSize);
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
    std::span<const std::byte> block =
        bytes.subspan(from - offset, std::min(start + length, end) - from);
    const bool partial = block.size() < length;
    if (partial && start == edge_start_ && edge_.size() == length &&
        std::memcmp(block.data(), &edge_[from - start], block.size()) == 0)
      continue;
    // Aligned, for a descriptor that was opened with O_DIRECT.
    alignas(kBlockSize) std::array<std::byte, kBlockSize> whole;
    if (partial) {
      fetch(start, std::span(whole).first(length));
      std::ranges::copy(block, whole.begin() + (from - start));
      block = std::span(whole).first(length);
    }
    if (SumOfBlock(block) != *expected) {
      damage.Add({start, length});
    } else if (partial) {
      edge_.assign(block.begin(), block.end());
      edge_start_ = start;
    }
  }
  return true;
}

}  // namespace sureload
