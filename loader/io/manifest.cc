#include "loader/io/manifest.h"

#include <algorithm>
#include <array>
#include <cassert>
#include <cstring>

#include "loader/io/snapshot.h"

namespace sureload {

void Manifest::Add(std::string_view path, const ManifestEntry& entry) {
  assert(path > last_ && path.size() <= 0xffff);
  std::size_t shared = 0;
  if (size() % kBlock == 0) {
    blocks_.edit().push_back(paths_.size());
  } else {
    shared = std::ranges::mismatch(path, last_).in1 - path.begin();
  }
  const std::array lengths = {static_cast<std::uint16_t>(shared),
                              static_cast<std::uint16_t>(path.size() - shared)};
  std::vector<char>& paths = paths_.edit();
  const auto* head = reinterpret_cast<const char*>(lengths.data());
  paths.insert(paths.end(), head, head + sizeof lengths);
  paths.insert(paths.end(), path.begin() + shared, path.end());
  if (!entry.shard.empty()) {
    auto number = numbers_.find(entry.shard);
    if (number == numbers_.end())
      number = numbers_.emplace(shards_.emplace_back(entry.shard), numbers_.size() + 1).first;
    shard_numbers_.edit().resize(size());
    offsets_.edit().resize(size());
    shard_numbers_.edit().push_back(number->second);
    offsets_.edit().push_back(entry.offset);
    ++members_;
  }
  hashes_.edit().push_back(entry.hash);
  sizes_.edit().push_back(entry.size * 2 + (entry.decoded ? 1 : 0));
  path_bytes_ += path.size();
  last_ = path;
}

void Manifest::Transfer(Snapshot& snapshot) {
  snapshot(paths_, blocks_, hashes_, sizes_, shard_numbers_, offsets_, shards_, members_,
           path_bytes_, root_);
  if (!snapshot.reading()) return;
  for (const std::string& shard : shards_) numbers_.emplace(shard, numbers_.size() + 1);
}

Manifest Manifest::Shared(const std::string& identity, const std::function<Manifest()>& build) {
  Manifest manifest;
  BuildOnce(identity, [&] { manifest = build(); }, std::bind_front(&Manifest::Transfer, &manifest));
  manifest.identity_ = identity;
  return manifest;
}

Manifest Manifest::Share(const std::string& path) {
  const std::string file = IsWorthSharing(path) ? IdentityOfFile(path) : "";
  return file.empty() ? Read(path) : Shared("manifest " + file, [&] { return Read(path); });
}

Manifest Manifest::OnlyIn(const std::set<std::string_view>& shards) const {
  const auto build = [&] {
    Manifest members;
    ForEach([&](std::string_view path, const ManifestEntry& entry) {
      if (shards.contains(entry.shard)) members.Add(path, entry);
    });
    return members;
  };
  Hasher names;
  for (const std::string_view shard : shards) names.Add(std::string(shard) + '\0');
  return identity_.empty() ? build() : Shared(identity_ + " in " + Hex(names.digest()), build);
}

std::size_t Manifest::Advance(std::size_t at, std::string& path) const {
  std::array<std::uint16_t, 2> lengths{};
  std::memcpy(lengths.data(), paths_.data() + at, sizeof lengths);
  path.resize(lengths[0]);
  path.append(paths_.data() + at + sizeof lengths, lengths[1]);
  return at + sizeof lengths + lengths[1];
}

ManifestEntry Manifest::EntryAt(std::size_t index) const {
  ManifestEntry entry{sizes_[index] / 2, hashes_[index], sizes_[index] % 2 == 1};
  if (index < offsets_.size() && shard_numbers_[index] > 0) {
    entry.shard = shards_[shard_numbers_[index] - 1];
    entry.offset = offsets_[index];
  }
  return entry;
}

std::size_t Manifest::BlocksUpTo(std::string_view path) const {
  std::string first;
  return std::ranges::partition_point(blocks_,
                                      [&](std::uint64_t at) {
                                        Advance(at, first);
                                        return first <= path;
                                      }) -
         blocks_.begin();
}

std::optional<ManifestEntry> Manifest::Find(std::string_view path) const {
  const std::size_t blocks = BlocksUpTo(path);
  if (blocks == 0) return std::nullopt;
  std::string current;
  std::size_t at = blocks_[blocks - 1];
  for (std::size_t index = (blocks - 1) * kBlock; index < std::min(blocks * kBlock, size());
       ++index) {
    at = Advance(at, current);
    if (current == path) return EntryAt(index);
  }
  return std::nullopt;
}

void Manifest::ForEach(const std::function<void(std::string_view, const ManifestEntry&)>& visit,
                       std::string_view prefix) const {
  const std::size_t block = std::max<std::size_t>(BlocksUpTo(prefix), 1) - 1;
  std::string path;
  std::size_t at = blocks_.empty() ? 0 : blocks_[block];
  for (std::size_t index = block * kBlock; index < size(); ++index) {
    at = Advance(at, path);
    if (path.starts_with(prefix)) {
      visit(path, EntryAt(index));
    } else if (path > prefix) {
      return;
    }
  }
}

}  // namespace sureload
