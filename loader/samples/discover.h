#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "loader/io/manifest.h"
#include "loader/samples/table.h"
#include "loader/syntax/mistake.h"
#include "sureload/file_system.h"
#include "sureload/spec.h"

namespace sureload {

/// Where the names of files come from: a manifest, the file system, or both.
struct Listing {
  const Manifest* manifest = nullptr;
  bool scan = true;
  /// To rebuild an earlier run: files that have gone since, and the samples that it excluded.
  std::span<const std::string> gone;
  std::optional<std::span<const std::int64_t>> excluded;
  /// Samples whose window leaves their sequence stay, for the sake of their own files.
  bool keep_ends = false;
};

struct Discovery {
  /// A column for each placeholder, in order of first use.
  Table table;
  /// One row for each sample, in bytewise order of the names.
  std::vector<std::uint32_t> rows;
  /// Files whose extension is in another case than the pattern's: from the expected path to theirs.
  std::unordered_map<std::string, std::string> spellings;
  /// Of files that may be meant as samples, and give none.
  std::vector<Refusal> omissions;
  /// See LeftOut::AddClassFolders.
  std::map<std::string, std::set<std::string>> class_folders;
  /// How many of the matches the manifest lacks, if there is one.
  std::int64_t added = 0;
};

/// The union of what the spec's path patterns match. Throws SpecError, with the nearest misses, if
/// that is nothing.
Discovery Discover(const Spec& spec, const std::shared_ptr<FileSystem>& file_system,
                   Listing listing);

}  // namespace sureload
