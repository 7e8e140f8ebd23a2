#include "loader/io/side_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <vector>

#include "loader/io/retry.h"
#include "os/file_status.h"
#include "values/record_bytes.h"

namespace sureload {
namespace {

constexpr std::size_t kPageSize = 512;
constexpr std::size_t kSlotSize = 20;
constexpr std::size_t kSlotsInPage = (kPageSize - kSealSize) / kSlotSize;
// Few pages then spill into the next.
constexpr std::size_t kMeanInPage = 16;
constexpr std::size_t kFooterSize = 24 + kSealSize;

// It rises with the key, so that the directory can be written in one pass.
std::uint64_t HomePage(std::uint64_t key, std::uint64_t pages) { return (key >> 32) * pages >> 32; }

}  // namespace

static_assert(SideFile::kOverhead == 2 * kSealSize + kPageSize / kMeanInPage);

SideFile::SideFile(std::string path, const SideFormat& format)
    : path_(std::move(path)),
      format_(format),
      file_(Descriptor::Open(path_, O_RDONLY | O_NONBLOCK)) {
  const auto status = file_.valid() ? StatusOf(file_.get()) : std::nullopt;
  if (!status) {
    damaged_ = !MeansAbsent(errno);
    return;
  }
  file_.ExpectRandomReads();
  size_ = status->st_size;
  const auto footer = ReadSealed(size_ - kFooterSize, kFooterSize, Hash(format_.magic));
  if (!footer) return;
  RecordReader reader(*footer);
  directory_ = reader.Number();
  pages_ = reader.Number();
  manifest_ = reader.Number();
}

std::optional<std::string> SideFile::ReadSealed(std::uint64_t offset, std::uint64_t size,
                                                std::uint64_t salt) const {
  std::string bytes(size <= size_ ? size : 0, '\0');
  if (file_.ReadAt(offset, bytes) == std::ssize(bytes) && Unseal(bytes, salt)) return bytes;
  NoteDamage();
  return std::nullopt;
}

std::string SideFile::Find(std::uint64_t key) const {
  if (empty()) return {};
  for (std::uint64_t number = HomePage(key, pages_);; ++number) {
    const auto page = ReadSealed(directory_ + number * kPageSize, kPageSize, number);
    if (!page) return {};
    RecordReader slots(*page);
    for (std::size_t slot = 0; slot < kSlotsInPage; ++slot) {
      const std::uint64_t listed = slots.Number();
      const std::uint64_t offset = slots.Number();
      const std::uint64_t size = slots.Number(4);
      if (size == 0) return {};
      if (listed == key) return ReadSealed(offset, size, key).value_or("");
    }
  }
}

std::string SideFile::TakeWarning() const {
  if (!damaged_ || told_.exchange(true)) return {};
  return fmt::format(
      "{} is damaged, unreadable or of a later version, so {}; `sureload index` writes it anew",
      path_, format_.loss);
}

void SideFileWriter::Append(std::string_view bytes) {
  file_->Write(bytes);
  size_ += bytes.size();
}

void SideFileWriter::Add(std::uint64_t key, std::string_view table) {
  if (table.empty() || places_.contains(key)) return;
  if (!file_) {
    file_.emplace(path_, std::string(format_.role));
    Append(format_.magic);
  }
  places_[key] = {size_, static_cast<std::uint32_t>(table.size() + kSealSize)};
  Append(Sealed(table, key));
}

bool SideFileWriter::Copy(const SideFile& other, std::uint64_t key) {
  if (!places_.contains(key)) Add(key, other.Find(key));
  return places_.contains(key);
}

std::uint64_t SideFileWriter::Commit(const Manifest& manifest, const Readers& readers) {
  if (!file_) {
    // Only a file that is seen to be ours.
    if (!SideFile(path_, format_).empty()) std::filesystem::remove(path_);
    return 0;
  }
  std::vector<std::uint64_t> keys;
  for (const auto& [key, place] : places_) keys.push_back(key);
  std::ranges::sort(keys);
  const std::uint64_t directory = size_;
  const std::uint64_t pages = keys.size() / kMeanInPage + 1;
  auto next = keys.begin();
  // A search ends at a page that is not full.
  for (std::uint64_t number = 0, used = 0; number < pages || used == kSlotsInPage; ++number) {
    RecordWriter page;
    for (used = 0; used < kSlotsInPage && next != keys.end() && HomePage(*next, pages) <= number;
         ++used, ++next)
      page.Number(*next).Number(places_[*next].offset).Number(places_[*next].size, 4);
    std::string bytes = page.bytes();
    bytes.resize(kPageSize - kSealSize);
    Append(Sealed(bytes, number));
  }
  Append(Sealed(RecordWriter().Number(directory).Number(pages).Number(manifest.Digest()).bytes(),
                Hash(format_.magic)));
  file_->Commit(readers);
  return size_;
}

}  // namespace sureload
