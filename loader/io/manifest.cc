#include "loader/io/manifest.h"

#include <algorithm>
#include <array>
#include <cassert>
#include <cstring>

namespace sureload {

void Manifest::Add(std::string_view path, const ManifestEntry& entry) {
  assert(path > last_ && path.size() <= 0xffff);
  std::size_t shared = 0;
  if (size() % kBlock == 0) {
    blocks_.push_back(paths_.size());
  } else {
    shared = std::ranges::mismatch(path, last_).in1 - path.begin();
  }
  const std::array lengths = {static_cast<std::uint16_t>(shared),
                              static_cast<std::uint16_t>(path.size() - shared)};
  paths_.append(reinterpret_cast<const char*>(lengths.data()), sizeof lengths);
  paths_ += path.substr(shared);
  if (!entry.shard.empty()) {
    auto number = numbers_.find(entry.shard);
    if (number == numbers_.end())
      number = numbers_.emplace(shards_.emplace_back(entry.shard), numbers_.size() + 1).first;
    shard_numbers_.resize(size());
    offsets_.resize(size());
    shard_numbers_.push_back(number->second);
    offsets_.push_back(entry.offset);
    ++members_;
  }
  hashes_.push_back(entry.hash);
  sizes_.push_back(entry.size * 2 + (entry.decoded ? 1 : 0));
  path_bytes_ += path.size();
  last_ = path;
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
