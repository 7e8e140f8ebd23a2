#pragma once

#include <cstdint>

#include "codecs/options.h"

// libtiff stops once a strip is full, so it meets neither the checksum of a Deflate stream nor the
// excess that damage leaves in LZW. A stream holds `needed` bytes, or `padded` if its writer has
// filled the last strip up.

namespace sureload {

bool LzwIsWhole(Bytes stream, std::uint64_t needed, std::uint64_t padded);

/// `decoded` saves the work if it is what the stream holds, as where there is no predictor.
bool DeflateIsWhole(Bytes stream, Bytes decoded, std::uint64_t padded);

}  // namespace sureload
