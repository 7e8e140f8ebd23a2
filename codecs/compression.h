#pragma once

#include <cstdint>

#include "codecs/options.h"
#include "codecs/sniff.h"

struct libdeflate_decompressor;

namespace sureload {

/// Deflate cannot expand by more than this, so a header that claims more is wrong.
inline constexpr std::uint64_t kMostDeflateRatio = 1032;

/// Undoes zstd or gzip, over all frames or members, up to `limits.decoded_bytes`. Thread-safe.
Result<Array> Decompress(Kind kind, Bytes bytes, const Limits& limits);

/// This thread's libdeflate state.
libdeflate_decompressor* Inflater();

}  // namespace sureload
