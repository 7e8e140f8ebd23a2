#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "loader/checks/field_value.h"
#include "loader/checks/schema.h"
#include "loader/io/reader.h"
#include "loader/pipeline/cache/entry.h"
#include "loader/pipeline/mapping.h"
#include "loader/policy/ledger.h"

namespace sureload {

enum class CacheUse : std::uint8_t {
  kMiss,
  kHit,
  /// A miss for which the stages are to make an entry.
  kFill,
};

/// One file of one field, as the decoded cache sees it.
struct CachedPart {
  std::size_t field = 0;
  /// An index into Sample::files, and whether it is the field's first.
  std::size_t file = 0;
  bool first = false;
  /// 0 if it cannot be cached.
  std::uint64_t key = 0;
  std::uint64_t salt = 0;
  CacheUse use = CacheUse::kMiss;
  bool damaged = false;
  std::optional<CacheEntry> entry;
  /// For a new entry: its head, and all that it takes of the cache's bound.
  std::string head;
  std::uint64_t room = 0;
};

/// One try at one sample, from its files' names to its fields' values.
struct Sample {
  struct FieldState {
    /// Indices into `files`; fields that name the same file share it.
    std::vector<std::size_t> files;
    /// Why the files have no names.
    std::optional<Fault> unnamed;
    /// Set if the field passed, as it will be batched.
    std::optional<FieldValue> value;
    /// What its first file decoded to. Unset if that was filled in.
    std::optional<Layout> decoded;
    /// Of its first file.
    Traits traits;
    /// For a voter, that file's array if it is small enough to be an annotation.
    std::optional<Array> annotation;
    /// Where in the batch the value belongs, if that is known beforehand.
    std::optional<Array> destination;
  };

  struct FileState {
    FileRead read;
    /// The first field that names it.
    std::string field;
    /// All that name it, in order.
    std::vector<std::size_t> users;
    /// It is not read, since the decoded cache has what the manifest's bytes gave.
    bool spared = false;
    /// A fault that these bytes gave.
    std::optional<Fault> suspicion;
    /// A codec took the file whole, with no fault; or some codec did not.
    bool decoded = false;
    bool undecodable = false;
    /// If nothing more, its structure was followed.
    bool examined = false;

    [[nodiscard]] bool whole() const { return decoded && !undecodable; }
  };

  Try outcome;
  /// Seeds its random transforms.
  std::uint64_t key = 0;
  /// It votes on what the fields hold, so it is worth a closer look.
  bool voter = false;
  std::vector<FileState> files;
  std::vector<FieldState> fields;
  /// What the user's function made of the fields, if there is one.
  std::vector<NamedValue> mapped;
  bool failed_in_map = false;
  /// In the order of the fields. Empty without a decoded cache.
  std::vector<CachedPart> cached;

  [[nodiscard]] CachedPart* CachedOf(std::size_t field, std::size_t file) {
    const auto own = std::ranges::equal_range(cached, field, {}, &CachedPart::field);
    // A field's files are numbered in a row, unless an earlier field names some of them too.
    if (const std::size_t guess = own.empty() ? 0 : file - own[0].file;
        guess < own.size() && own[guess].file == file)
      return &own[guess];
    const auto found = std::ranges::find(own, file, &CachedPart::file);
    return found != own.end() ? &*found : nullptr;
  }
  [[nodiscard]] bool passed() const { return outcome.rejections.empty(); }
};

}  // namespace sureload
