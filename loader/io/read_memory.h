#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "os/shared_memory.h"

namespace sureload {

/// Remembers the checksums of good reads, in 20 bytes for each and 4 for each sample of the
/// dataset. Threads and processes may share one, and any of them may be killed at any time. Once it
/// is full, at 16 files a sample, it takes no more.
class ReadMemory {
 public:
  struct Entry {
    /// Without its lowest bit.
    std::uint64_t hash = 0;
    /// A codec found these bytes whole.
    bool examined = false;

    [[nodiscard]] bool Matches(std::uint64_t other) const { return hash >> 1 == other >> 1; }
  };

  /// The size that a file needs to back the memory. Only pages that are used take up room.
  static std::size_t SizeFor(std::int64_t samples);
  /// Tells one version of a file from all others. Never 0.
  static std::uint64_t KeyOf(std::string_view path, std::uint64_t size, std::string_view version);

  /// Maps the file `descriptor`, which starts as zeros; with -1, memory that only forks share.
  explicit ReadMemory(std::int64_t samples, int descriptor = -1);

  [[nodiscard]] std::optional<Entry> Find(std::uint64_t key) const;
  /// The first checksum of a key stays.
  void Add(std::uint64_t key, Entry entry);
  /// The same for a number of up to 63 bits.
  [[nodiscard]] std::optional<std::uint64_t> FindNumber(std::uint64_t key) const {
    const auto entry = Find(key);
    return entry ? std::optional(entry->hash >> 1) : std::nullopt;
  }
  void AddNumber(std::uint64_t key, std::uint64_t number) { Add(key, {number << 1}); }

 private:
  struct Pair {
    std::uint64_t key;
    std::uint64_t value;
  };

  [[nodiscard]] Pair* Lookup(std::uint64_t key) const;

  SharedMemory mapping_;
  // Chains of entries, which count from 1. The key of pairs_[0] says how many there are.
  std::span<Pair> pairs_;
  std::span<std::uint32_t> next_;
  std::span<std::uint32_t> heads_;
};

}  // namespace sureload
