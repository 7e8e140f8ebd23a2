#pragma once

#include <cstdint>

#include "codecs/options.h"

struct libdeflate_decompressor;

namespace sureload {

/// Deflate cannot expand by more than this, so a header that claims more is wrong.
inline constexpr std::uint64_t kMostDeflateRatio = 1032;

enum class Compression : std::uint8_t { kNone, kZstd, kGzip };

/// By the signature that the bytes begin with.
Compression CompressionOf(Bytes bytes);
/// Empty for kNone.
std::string_view Name(Compression compression);

/// The bytes inside zstd or gzip, over all frames or members and up to `limits.decoded_bytes`; or
/// `file` itself if it is neither. If whole frames are followed by other bytes, those are the
/// fault's `range`. Thread-safe.
Result<Array> Unwrap(const Array& file, const Limits& limits);

/// This thread's libdeflate state.
libdeflate_decompressor* Inflater();

}  // namespace sureload
