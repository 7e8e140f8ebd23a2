#include "loader/io/seek_file.h"

#include <fmt/core.h>

#include <algorithm>

namespace sureload {

std::size_t RoomForSeekTable(std::uint64_t file_size) {
  return std::max<std::uint64_t>(file_size / 50, SideFile::kOverhead) - SideFile::kOverhead;
}

std::string SeekFile::FindStaleness(const Manifest& manifest) const {
  if (empty() || WasWrittenFor(manifest)) return {};
  return fmt::format(
      "{} was written for another state of its manifest, so JPEGs that are new or have changed "
      "decode more slowly; `sureload index` writes it anew",
      path());
}

void SeekFileWriter::Adopt(const SeekFile& other, const Manifest& manifest) {
  if (other.empty()) return;
  manifest.ForEach([&](std::string_view, const ManifestEntry& entry) { Copy(other, entry.hash); });
}

}  // namespace sureload
