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
  return {sizes_[index] / 2, hashes_[index], sizes_[index] % 2 == 1};
}

std::optional<ManifestEntry> Manifest::Find(std::string_view path) const {
  std::string current;
  const auto after = std::ranges::partition_point(blocks_, [&](std::uint64_t at) {
    Advance(at, current);
    return current <= path;
  });
  if (after == blocks_.begin()) return std::nullopt;
  const std::size_t first = (after - blocks_.begin() - 1) * kBlock;
  std::size_t at = *(after - 1);
  for (std::size_t index = first; index < std::min(first + kBlock, size()); ++index) {
    at = Advance(at, current);
    if (current == path) return EntryAt(index);
  }
  return std::nullopt;
}

void Manifest::ForEach(
    const std::function<void(std::string_view, const ManifestEntry&)>& visit) const {
  std::string path;
  std::size_t at = 0;
  for (std::size_t index = 0; index < size(); ++index) {
    at = Advance(at, path);
    visit(path, EntryAt(index));
  }
}

}  // namespace sureload
