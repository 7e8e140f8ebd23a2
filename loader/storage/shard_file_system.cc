#include "loader/storage/shard_file_system.h"

#include <fmt/format.h>

#include <chrono>
#include <cstdint>
#include <span>
#include <system_error>

#include "loader/io/extension_case.h"
#include "loader/io/storage_error.h"
#include "loader/storage/inflating_file.h"
#include "loader/syntax/text_file.h"
#include "os/file_part.h"
#include "sureload/errors.h"

namespace sureload {
namespace {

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
    if (!version_.empty() && !part_->version().empty() && part_->version() != version_) {
      throw OutageError(
          fmt::format("the shard {} has changed during the run, so its members are no longer where "
                      "they were; start again",
                      shard_));
    }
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

std::shared_ptr<File> ShardFileSystem::Stream(const std::string& shard, Compression kind) {
  constexpr std::size_t kMostStreams = 4;
  const std::scoped_lock lock(mutex_);
  for (const auto& [name, stream] : streams_) {
    if (name == shard) return stream;
  }
  if (streams_.size() == kMostStreams) streams_.pop_front();
  return streams_
      .emplace_back(shard, Inflating(kind, [storage = storage_,
                                            shard] { return storage->Open(shard, Cache::kUse); }))
      .second;
}

std::unique_ptr<File> ShardFileSystem::Open(const std::string& path, Cache cache) {
  const auto place = Find(Member(path));
  if (!place) throw std::system_error(ENOENT, std::generic_category());
  const std::string shard = JoinPath(root_, place->shard);
  const auto compressed = index_.compressed.find(place->shard);
  return std::make_unique<MemberFile>(
      compressed == index_.compressed.end()
          ? storage_->OpenPart(shard, place->offset, place->size, cache)
          : PartOf(Stream(shard, compressed->second), place->offset, place->size),
      *place, VersionOf(place->shard));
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
