#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "loader/io/manifest.h"

namespace sureload {

// What `index --shard I/N` leaves beside the manifest, for `index --merge` to join. A part is a
// manifest of the files that one pass met.

/// Stands in a part for a file that has gone, under --update.
inline constexpr ManifestEntry kRemoved = {.size = (std::uint64_t{1} << 62) - 1};

/// Hidden, so that a part among the data is not taken for data. `dataset` is its fingerprint.
std::string PartPath(const std::string& manifest, std::int64_t part, std::int64_t count,
                     const std::string& dataset);

/// The paths of a whole set, in order. Throws SpecError if any is absent, or they are of several.
std::vector<std::string> FindParts(const std::string& manifest);

}  // namespace sureload
