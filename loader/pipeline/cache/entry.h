#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "codecs/codec.h"
#include "loader/checks/schema.h"
#include "loader/transforms/transformer.h"

// What the decoded cache keeps of one file for one field. docs/cache.md describes its bytes.

namespace sureload {

struct CacheEntry {
  /// What the file decoded to.
  Layout decoded;
  /// After the field's first `steps`.
  Array array;
  std::size_t steps = 0;
  /// Set if `array` holds only some of the rows that are stored.
  std::optional<PartialImage> partial;
  /// Its values passed the field's checks. Otherwise it is as decoded, to be checked at each use.
  bool checked = false;
  /// Set if the array is the remains of a file with this fault.
  std::optional<Fault> fault;
  /// These two are as in Decoded.
  Scrutiny scrutiny = Scrutiny::kValues;
  Traits traits;
  /// As in FileRead, if reads past the page cache have shown its faults to be the file's; else 0.
  int reads = 0;
  std::string bypass;
};

/// What goes before the bytes of the array. `salt` ties it to its key.
std::string HeadOf(const CacheEntry& entry, std::uint64_t salt);

/// Reads from an offset into the entry, and gives the count.
using EntryBytes = std::function<std::size_t(std::uint64_t offset, std::span<char> out)>;
/// Is given an entry with no array yet, and the array's shape. Gives the rows that are wanted, or
/// none for all.
using RowChoice = std::function<Region(const CacheEntry& entry, const Shape& shape)>;

/// Nothing if what it has read is damaged, or is of another key.
std::optional<CacheEntry> ReadEntry(const EntryBytes& read, std::uint64_t salt,
                                    const RowChoice& choose);

}  // namespace sureload
