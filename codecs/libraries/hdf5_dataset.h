#pragma once

#include <bit>
#include <optional>
#include <string>

#include "codecs/libraries/hdf5_chunks.h"
#include "codecs/libraries/hdf5_library.h"

namespace sureload {

/// A dataset, as far as it needs libhdf5.
struct StoredDataset {
  /// Filled already, unless there are chunks.
  Array array;
  std::endian order = std::endian::little;
  std::optional<StoredChunks> chunks;
};

/// Hold an Hdf5Lock. Throws Hdf5Failure.
StoredDataset FetchDataset(hid_t dataset, const std::string& name, std::uint64_t file_size,
                           const Limits& limits);

}  // namespace sureload
