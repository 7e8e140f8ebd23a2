#include "loader/io/seek_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <vector>

#include "loader/io/retry.h"
#include "os/file_status.h"
#include "values/record_bytes.h"

namespace sureload {
namespace {

constexpr std::string_view kSeekMagic = "sureload-seek\t1\n";
constexpr std::size_t kPageSize = 512;
constexpr std::size_t kSlotSize = 20;
constexpr std::size_t kSlotsInPage = (kPageSize - kSealSize) / kSlotSize;
// Few pages then spill into the next.
constexpr std::size_t kMeanInPage = 16;
constexpr std::size_t kFooterSize = 24 + kSealSize;

// It rises with the hash, so that the directory can be written in one pass.
std::uint64_t HomePage(std::uint64_t hash, std::uint64_t pages) {
  return (hash >> 32) * pages >> 32;
}

}  // namespace

std::size_t RoomForSeekTable(std::uint64_t file_size) {
  constexpr std::size_t kOverhead = 2 * kSealSize + kPageSize / kMeanInPage;
  return std::max<std::uint64_t>(file_size / 50, kOverhead) - kOverhead;
}

SeekFile::SeekFile(std::string path)
    : path_(std::move(path)), file_(Descriptor::Open(path_, O_RDONLY | O_NONBLOCK)) {
  const auto status = file_.valid() ? StatusOf(file_.get()) : std::nullopt;
  if (!status) {
    damaged_ = !MeansAbsent(errno);
    return;
  }
  file_.ExpectRandomReads();
  const auto footer = ReadSealed(status->st_size - kFooterSize, kFooterSize, Hash(kSeekMagic));
  if (!footer) return;
  RecordReader reader(*footer);
  directory_ = reader.Number();
  pages_ = reader.Number();
  manifest_ = reader.Number();
}

std::optional<std::string> SeekFile::ReadSealed(std::uint64_t offset, std::uint64_t size,
                                                std::uint64_t salt) const {
  std::string bytes(size, '\0');
  if (file_.ReadAt(offset, bytes) == std::ssize(bytes) && Unseal(bytes, salt)) return bytes;
  NoteDamage();
  return std::nullopt;
}

std::string SeekFile::Find(std::uint64_t hash) const {
  if (empty()) return {};
  for (std::uint64_t number = HomePage(hash, pages_);; ++number) {
    const auto page = ReadSealed(directory_ + number * kPageSize, kPageSize, number);
    if (!page) return {};
    RecordReader slots(*page);
    for (std::size_t slot = 0; slot < kSlotsInPage; ++slot) {
      const std::uint64_t key = slots.Number();
      const std::uint64_t offset = slots.Number();
      const std::uint64_t size = slots.Number(4);
      if (size == 0) return {};
      if (key == hash) return ReadSealed(offset, size, hash).value_or("");
    }
  }
}

std::string SeekFile::TakeWarning() const {
  if (!damaged_ || told_.exchange(true)) return {};
  return fmt::format(
      "{} is damaged, unreadable or of a later version, so JPEGs that lack a good table decode "
      "more slowly; `sureload index` writes it anew",
      path_);
}

std::string SeekFile::FindStaleness(const Manifest& manifest) const {
  if (empty() || manifest_ == manifest.Digest()) return {};
  return fmt::format(
      "{} was written for another state of its manifest, so JPEGs that are new or have changed "
      "decode more slowly; `sureload index` writes it anew",
      path_);
}

void SeekFileWriter::Append(std::string_view bytes) {
  file_->Write(bytes);
  size_ += bytes.size();
}

void SeekFileWriter::Add(std::uint64_t hash, std::string_view table) {
  if (table.empty() || places_.contains(hash)) return;
  if (!file_) {
    file_.emplace(path_, "seek tables");
    Append(kSeekMagic);
  }
  places_[hash] = {size_, static_cast<std::uint32_t>(table.size() + kSealSize)};
  Append(Sealed(table, hash));
}

void SeekFileWriter::Adopt(const SeekFile& other, const Manifest& manifest) {
  if (other.empty()) return;
  manifest.ForEach([&](std::string_view, const ManifestEntry& entry) {
    if (!places_.contains(entry.hash)) Add(entry.hash, other.Find(entry.hash));
  });
}

std::uint64_t SeekFileWriter::Commit(const Manifest& manifest) {
  if (!file_) {
    // Only a file that is seen to be ours.
    if (!SeekFile(path_).empty()) std::filesystem::remove(path_);
    return 0;
  }
  std::vector<std::uint64_t> hashes;
  for (const auto& [hash, place] : places_) hashes.push_back(hash);
  std::ranges::sort(hashes);
  const std::uint64_t directory = size_;
  const std::uint64_t pages = hashes.size() / kMeanInPage + 1;
  auto next = hashes.begin();
  // A search ends at a page that is not full.
  for (std::uint64_t number = 0, used = 0; number < pages || used == kSlotsInPage; ++number) {
    RecordWriter page;
    for (used = 0; used < kSlotsInPage && next != hashes.end() && HomePage(*next, pages) <= number;
         ++used, ++next)
      page.Number(*next).Number(places_[*next].offset).Number(places_[*next].size, 4);
    std::string bytes = page.bytes();
    bytes.resize(kPageSize - kSealSize);
    Append(Sealed(bytes, number));
  }
  Append(Sealed(RecordWriter().Number(directory).Number(pages).Number(manifest.Digest()).bytes(),
                Hash(kSeekMagic)));
  file_->Commit();
  return size_;
}

}  // namespace sureload
