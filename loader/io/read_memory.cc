#include "loader/io/read_memory.h"

#include <algorithm>
#include <atomic>

#include "values/hash.h"
#include "values/random.h"

namespace sureload {
namespace {

constexpr std::size_t kEntriesPerChain = 16;

std::size_t ChainsFor(std::int64_t samples) {
  return std::clamp<std::int64_t>(samples, 1 << 12, 1 << 27);
}

}  // namespace

std::size_t ReadMemory::SizeFor(std::int64_t samples) {
  return ChainsFor(samples) * (4 + kEntriesPerChain * (sizeof(Pair) + 4));
}

std::uint64_t ReadMemory::KeyOf(std::string_view path, std::uint64_t size,
                                std::string_view version) {
  return std::max<std::uint64_t>(Mix(Mix(Hash(path)) + size) ^ Hash(version), 1);
}

ReadMemory::ReadMemory(std::int64_t samples, int descriptor)
    : mapping_(SizeFor(samples), descriptor) {
  const std::size_t chains = ChainsFor(samples);
  pairs_ = {static_cast<Pair*>(mapping_.data()), chains * kEntriesPerChain};
  next_ = {reinterpret_cast<std::uint32_t*>(pairs_.data() + pairs_.size()), pairs_.size()};
  heads_ = {next_.data() + next_.size(), chains};
}

ReadMemory::Pair* ReadMemory::Lookup(std::uint64_t key) const {
  for (std::uint32_t at = std::atomic_ref(heads_[key % heads_.size()]).load(); at != 0;
       at = next_[at]) {
    if (pairs_[at].key == key) return &pairs_[at];
  }
  return nullptr;
}

std::optional<ReadMemory::Entry> ReadMemory::Find(std::uint64_t key) const {
  Pair* pair = Lookup(key);
  if (pair == nullptr) return std::nullopt;
  const std::uint64_t value = std::atomic_ref(pair->value).load();
  return Entry{value >> 1 << 1, (value & 1) != 0};
}

void ReadMemory::Add(std::uint64_t key, Entry entry) {
  const std::uint64_t value = (entry.hash >> 1 << 1) | (entry.examined ? 1 : 0);
  if (Pair* known = Lookup(key)) {
    const std::atomic_ref stored(known->value);
    if (entry.examined && entry.Matches(stored.load())) stored.store(value);
    return;
  }
  const std::uint64_t at = std::atomic_ref(pairs_[0].key).fetch_add(1) + 1;
  if (at >= pairs_.size()) return;
  pairs_[at] = {key, value};
  // An entry shows only once it is complete.
  const std::atomic_ref head(heads_[key % heads_.size()]);
  next_[at] = head.load();
  while (!head.compare_exchange_weak(next_[at], static_cast<std::uint32_t>(at))) {
  }
}

}  // namespace sureload
