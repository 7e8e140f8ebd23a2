#pragma once

#include <cstdint>
#include <string>

#include "loader/io/side_file.h"

// The JPEGs' seek tables that go with a manifest. A table's key is its file's checksum.

namespace sureload {

inline constexpr SideFormat kSeekFormat = {"sureload-seek\t1\n", "seek tables",
                                           "JPEGs that lack a good table decode more slowly"};

/// Where a manifest's tables are.
inline std::string SeekPathOf(const std::string& manifest) { return manifest + ".seek"; }
/// The largest table that keeps the file within 2% of the data.
std::size_t RoomForSeekTable(std::uint64_t file_size);

class SeekFile : public SideFile {
 public:
  explicit SeekFile(std::string path) : SideFile(std::move(path), kSeekFormat) {}

  /// Empty unless the file was written for another state of the manifest.
  [[nodiscard]] std::string FindStaleness(const Manifest& manifest) const;
};

class SeekFileWriter : public SideFileWriter {
 public:
  explicit SeekFileWriter(std::string path) : SideFileWriter(std::move(path), kSeekFormat) {}

  /// Takes what `other` has for those of the manifest's files that have no table yet.
  void Adopt(const SeekFile& other, const Manifest& manifest);
};

}  // namespace sureload
