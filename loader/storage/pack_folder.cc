#include "loader/storage/pack_folder.h"

#include <endian.h>
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <tuple>
#include <vector>

#include "loader/storage/cache_errors.h"
#include "os/file_lock.h"
#include "os/file_status.h"
#include "os/readers.h"
#include "sureload/errors.h"
#include "values/record_bytes.h"

namespace sureload {
namespace {

namespace fs = std::filesystem;

// The index is a tree of pages. A key lies in the first page on its way down that had room, and its
// digits choose the way. So the index grows with nothing moved, and is read with no lock.
constexpr std::size_t kIndexPage = 4096;
constexpr std::uint64_t kBranches = 16;
constexpr int kDeepest = 7;
// The pages below a full one may all be nearly empty, and this covers that.
constexpr std::uint64_t kIndexShare = 256;

// Nothing else is ever removed to make room.
bool HoldsOnlyASet(const fs::path& folder) {
  std::error_code error;
  return std::ranges::all_of(fs::directory_iterator(folder, error), [](const auto& file) {
    return file.path().filename() == "index" || file.path().extension() == ".pack";
  });
}

}  // namespace

// A file's lock does not keep out the threads that share its descriptor.
class PackFolder::Lock {
 public:
  explicit Lock(PackFolder& folder) : threads_(folder.mutex_), processes_(folder.count_.get()) {
    folder.Require(processes_.held());
  }

 private:
  std::scoped_lock<std::mutex> threads_;
  FileLock processes_;
};

// Only this folder of its own is ever cleared out, whatever else the user's holds.
PackFolder::PackFolder(const LocalCache& options)
    : path_(fs::path(options.path) / "sureload-decoded-1"), limit_(options.bytes) {
  RequireCacheWrite(path_, MakePrivateFolder(path_));
  count_ = Descriptor::Open(path_ + "/used", O_RDWR | O_CREAT);
  Require(count_.valid());
}

void PackFolder::Require(bool succeeded) const { RequireCacheWrite(path_, succeeded); }

std::uint64_t PackFolder::used() const {
  std::string count(8 + kSealSize, '\0');
  const bool good = count_.ReadAt(0, count) == std::ssize(count) && Unseal(count, 0);
  return good ? RecordReader(count).Number() : RemoveIdleSets(UINT64_MAX);
}

// Returns what is left, by a new count.
std::uint64_t PackFolder::RemoveIdleSets(std::uint64_t target) const {
  std::vector<std::tuple<std::chrono::nanoseconds, std::uint64_t, fs::path>> sets;
  std::uint64_t total = 0;
  std::error_code error;
  for (const fs::directory_entry& set : fs::directory_iterator(path_, error)) {
    const auto status = StatusOf(set.path());
    if (!status || !S_ISDIR(status->st_mode) || !HoldsOnlyASet(set.path())) continue;
    std::uint64_t size = 0;
    std::chrono::nanoseconds opened{};
    for (const fs::directory_entry& file : fs::directory_iterator(set, error)) {
      const FileStatus found = StatusOf(file.path()).value_or(FileStatus{});
      const bool is_index = file.path().filename() == "index";
      size += is_index ? found.st_blocks * 512 : found.st_size;
      if (is_index) opened = Since1970(found.st_atim);
    }
    sets.emplace_back(opened, size, set.path());
    total += size;
  }
  std::ranges::sort(sets);
  for (const auto& [opened, size, set] : sets) {
    if (total <= target) break;
    const Descriptor index = Descriptor::Open(set / "index", O_RDWR);
    if (index.valid() && !TryLockAlone(index.get())) continue;
    fs::remove_all(set, error);
    RequireCacheWrite(path_, error);
    total -= size;
  }
  return total;
}

bool PackFolder::Spend(std::uint64_t size) {
  if (size > limit_) return false;
  std::uint64_t count = used();
  if (count > limit_ - size) count = RemoveIdleSets(limit_ - size);
  const bool fits = count <= limit_ - size;
  Require(count_.WriteAt(0, Sealed(RecordWriter().Number(fits ? count + size : count).bytes(), 0)));
  return fits;
}

PackSet::PackSet(std::shared_ptr<PackFolder> folder, const std::string& name)
    : folder_(std::move(folder)) {
  const PackFolder::Lock lock(*folder_);
  const fs::path path = fs::path(folder_->path()) / name;
  std::error_code error;
  fs::create_directory(path, error);
  RequireCacheWrite(folder_->path(), error);
  index_ = Descriptor::Open(path / "index", O_RDWR | O_CREAT);
  folder_->Require(index_.valid() && TryLockShared(index_.get()));
  // Failing only makes the set look older.
  MarkAccessed(path / "index");
  // With no index, nothing could find what the packs hold.
  const bool lost = StatusOf(index_.get()).value_or(FileStatus{}).st_size == 0;
  folder_->Require(!lost || index_.Resize(kIndexPage));
  for (std::size_t pack = 0; pack < kPacks; ++pack) {
    packs_[pack] = Descriptor::Open(path / fmt::format("{}.pack", pack),
                                    O_RDWR | O_CREAT | (lost ? O_TRUNC : 0));
    folder_->Require(packs_[pack].valid());
    packs_[pack].ExpectRandomReads();
  }
}

std::uint64_t PackSet::RoomFor(std::uint64_t size) { return size + kIndexShare; }

PackSet::Slot PackSet::Search(std::uint64_t key) const {
  std::array<std::uint64_t, kIndexPage / 8> words;
  const std::span bytes(reinterpret_cast<char*>(words.data()), kIndexPage);
  std::uint64_t digits = key;
  for (std::uint64_t depth = 0, page = 0;; ++depth, digits /= kBranches) {
    const std::int64_t count = index_.ReadAt(page * kIndexPage, bytes);
    std::ranges::fill(bytes.subspan(std::max<std::int64_t>(count, 0)), 0);
    for (std::size_t word = 0; word < words.size(); word += 2) {
      const std::uint64_t offset = page * kIndexPage + 8 * word;
      if (le64toh(words[word]) == key) return {offset, le64toh(words[word + 1])};
      if (words[word] == 0 || (depth == kDeepest && word + 2 == words.size())) return {offset};
    }
    page = page * kBranches + 1 + digits % kBranches;
  }
}

void PackSet::Write(const Slot& slot, std::uint64_t key) {
  folder_->Require(
      index_.WriteAt(slot.offset, RecordWriter().Number(key).Number(slot.place).bytes()));
}

std::optional<PackSet::Place> PackSet::Find(std::uint64_t key) const {
  const Place place = Search(key).place;
  return place != 0 ? std::optional(place) : std::nullopt;
}

std::size_t PackSet::Read(Place place, std::uint64_t offset, std::span<char> out) const {
  const Descriptor& pack = packs_[(place - 1) % kPacks];
  std::size_t done = 0;
  while (done < out.size()) {
    const std::int64_t count = pack.ReadAt((place - 1) / kPacks + offset + done, out.subspan(done));
    if (count <= 0) break;
    done += count;
  }
  return done;
}

bool PackSet::Put(std::uint64_t key, std::string_view head, std::string_view body) {
  if (Find(key)) return true;
  const std::size_t number = (key >> 32) % kPacks;
  const Descriptor& pack = packs_[number];
  std::uint64_t start = 0;
  {
    const PackFolder::Lock lock(*folder_);
    const auto status = StatusOf(pack.get());
    if (!status) RequireCacheWrite(folder_->path(), LastError());
    // It would take room that no count could find.
    if (status->st_nlink == 0)
      throw OutageError(fmt::format("the cache {} was deleted", folder_->path()));
    if (!folder_->Spend(RoomFor(head.size() + body.size()))) return false;
    // At its full size before the lock goes, so that no other record takes the same bytes.
    folder_->Require(pack.Resize(status->st_size + head.size() + body.size()));
    start = status->st_size;
  }
  folder_->Require(pack.WriteAt(start, head) && pack.WriteAt(start + head.size(), body));
  const PackFolder::Lock lock(*folder_);
  Write({Search(key).offset, start * kPacks + number + 1}, key);
  return true;
}

void PackSet::Forget(std::uint64_t key, Place place) {
  const PackFolder::Lock lock(*folder_);
  if (const Slot slot = Search(key); slot.place == place) Write({slot.offset}, key);
}

}  // namespace sureload
