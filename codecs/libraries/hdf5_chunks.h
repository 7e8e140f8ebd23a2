#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "codecs/options.h"

// Undoes HDF5's usual filters without libhdf5, and so outside its lock.

namespace sureload {

/// By HDF5's numbers.
enum class ChunkFilter : std::uint16_t {
  kDeflate = 1,
  kShuffle = 2,
  kFletcher32 = 3,
  kLzf = 32000
};

struct StoredChunk {
  /// The index of its first element.
  Shape corner;
  /// If it was never written, the one value that fills it.
  Array bytes;
  bool written = true;
  /// Bit n says that the writer left filter n out.
  std::uint32_t skipped = 0;
};

struct StoredChunks {
  Shape shape;
  /// In the order that the writer applied them.
  std::vector<ChunkFilter> filters;
  std::vector<StoredChunk> chunks;
};

/// Fills `out`, which the chunks cover. The byte order stays the file's.
std::optional<Fault> AssembleChunks(const StoredChunks& stored, const Array& out);

}  // namespace sureload
