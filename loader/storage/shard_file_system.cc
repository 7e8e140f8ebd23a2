#include "loader/storage/shard_file_system.h"

#include <fmt/format.h>

#include <chrono>
#include <cstdint>
#include <span>
#include <system_error>

#include "loader/io/extension_case.h"
#include "loader/io/storage_error.h"
#include "loader/storage/inflating_file.h"
#include "loader/storage/tar.h"
#include "loader/syntax/text_file.h"
#include "os/file_part.h"
#include "sureload/errors.h"
#include "values/hash.h"
#include "values/text.h"

namespace sureload {
namespace {

[[noreturn]] void FailChanged(std::string_view shard) {
  throw OutageError(
      fmt::format("the shard {} has changed during the run, so its members are no longer where "
                  "they were; start again",
                  shard));
}

// Mirrors differ in their ETags. So the member comes in one read with its header, and that and the
// shard's size say whether it is still the one that the scan found.
std::unique_ptr<File> OpenOnMirror(FileSystem& storage, const std::string& shard,
                                   const ManifestEntry& place, const std::string& version,
                                   Cache cache) {
  const std::shared_ptr<File> file =
      storage.OpenPart(shard, place.offset - kTarHeaderSize, place.size + kTarHeaderSize, cache);
  std::array<std::byte, kTarHeaderSize> header{};
  const bool same_header =
      ReadUpTo(*file, 0, header) == header.size() && Hash(header) == place.hash;
  const std::string now = file->version();
  if (now != version && (!same_header || Split(now, ' ')[0] != Split(version, ' ')[0]))
    FailChanged(place.shard);
  return PartOf(file, kTarHeaderSize, place.size);
}

// A member that ends early has lost its shard's end, which reading again will not bring back.
class MemberFile : public File {
 public:
  MemberFile(std::unique_ptr<File> part, const ManifestEntry& place, std::string version)
      : part_(std::move(part)),
        shard_(place.shard),
        version_(std::move(version)),
        size_(place.size),
        offset_(place.offset) {}

  std::uint64_t Size() override { return size_; }
  std::size_t ReadAt(std::uint64_t offset, std::span<std::byte> out) override {
    const std::size_t count = part_->ReadAt(offset, out);
    if (!version_.empty() && !part_->version().empty() && part_->version() != version_)
      FailChanged(shard_);
    if (count > 0 || out.empty() || offset >= size_) return count;
    throw StorageError(EINVAL,
                       fmt::format("has {} of its {} bytes, as the shard ends by byte {}", offset,
                                   size_, offset_ + offset),
                       Reason::kTruncated);
  }
  [[nodiscard]] std::string_view bypass() const override { return part_->bypass(); }
  [[nodiscard]] std::string version() const override { return part_->version(); }
  [[nodiscard]] std::optional<std::chrono::system_clock::time_point> modified() const override {
    return part_->modified();
  }

 private:
  std::unique_ptr<File> part_;
  std::string shard_;
  std::string version_;
  std::uint64_t size_;
  std::uint64_t offset_;
};

}  // namespace

std::string ShardFileSystem::Member(std::string_view path) const {
  const std::string prefix = JoinPath(root_, "x").substr(0, JoinPath(root_, "x").size() - 1);
  if (path == root_) return "";
  return std::string(path.substr(path.starts_with(prefix) ? prefix.size() : 0));
}

std::optional<ManifestEntry> ShardFileSystem::Find(const std::string& member) const {
  if (auto place = index_.members->Find(member)) return place;
  for (const std::string& other : OtherSpellings(member)) {
    if (auto place = index_.members->Find(other)) return place;
  }
  return std::nullopt;
}

std::string ShardFileSystem::VersionOf(std::string_view shard) const {
  const auto found = index_.versions.find(shard);
  return found == index_.versions.end() ? "" : found->second;
}

std::string ShardFileSystem::Identity(const std::string& path) const {
  const ManifestEntry place = Find(Member(path)).value_or(ManifestEntry{});
  return fmt::format("{} {} {} {}", place.shard, place.offset, place.size, VersionOf(place.shard));
}

std::shared_ptr<File> ShardFileSystem::Stream(const std::string& shard, Compression kind,
                                              Cache cache) {
  constexpr std::size_t kMostStreams = 4;
  const std::scoped_lock lock(mutex_);
  const auto known = std::ranges::find(streams_, shard, &decltype(streams_)::value_type::first);
  // A stream that began past the cache stays, or each bad member would cost a pass over the shard.
  if (known != streams_.end() && (cache == Cache::kUse || known->second.cache == Cache::kBypass))
    return known->second.file;
  if (known != streams_.end()) streams_.erase(known);
  if (streams_.size() == kMostStreams) streams_.pop_front();
  const auto open = [storage = storage_, shard, cache] { return storage->Open(shard, cache); };
  return streams_.emplace_back(shard, OpenStream{Inflating(kind, open), cache}).second.file;
}

std::unique_ptr<File> ShardFileSystem::Open(const std::string& path, Cache cache) {
  const auto place = Find(Member(path));
  if (!place) throw std::system_error(ENOENT, std::generic_category());
  const std::string shard = JoinPath(root_, place->shard);
  const std::string version = VersionOf(place->shard);
  if (const auto compressed = index_.compressed.find(place->shard);
      compressed != index_.compressed.end()) {
    return std::make_unique<MemberFile>(
        PartOf(Stream(shard, compressed->second, cache), place->offset, place->size), *place,
        version);
  }
  if (mirrored_ && !version.empty())
    return std::make_unique<MemberFile>(OpenOnMirror(*storage_, shard, *place, version, cache),
                                        *place, "");
  return std::make_unique<MemberFile>(storage_->OpenPart(shard, place->offset, place->size, cache),
                                      *place, version);
}

FileVersion ShardFileSystem::PresentVersion(const std::string& path) {
  const auto place = Find(Member(path));
  if (!place) throw std::system_error(ENOENT, std::generic_category());
  const std::string shard = JoinPath(root_, place->shard);
  std::unique_lock lock(mutex_);
  if (const auto known = asked_versions_.find(shard); known != asked_versions_.end())
    return known->second;
  lock.unlock();
  FileVersion version = storage_->PresentVersion(shard);
  lock.lock();
  return asked_versions_.try_emplace(shard, std::move(version)).first->second;
}

std::vector<DirectoryEntry> ShardFileSystem::List(const std::string& directory) {
  const std::string folder = Member(directory);
  const std::string prefix = folder.empty() ? "" : folder + "/";
  std::vector<DirectoryEntry> entries;
  index_.members->ForEach(
      [&](std::string_view path, const ManifestEntry&) {
        const std::size_t slash = path.find('/', prefix.size());
        const DirectoryEntry entry{std::string(path.substr(prefix.size(), slash - prefix.size())),
                                   slash != std::string_view::npos};
        if (entries.empty() || entries.back().name != entry.name ||
            entries.back().is_directory != entry.is_directory)
          entries.push_back(entry);
      },
      prefix);
  return entries;
}

}  // namespace sureload
