#pragma once

#include <optional>

#include "codecs/formats/png.h"

namespace sureload {

/// Decodes the common kinds of PNG with libdeflate; docs/performance.md has the gain. Gives nothing
/// for any other kind and for any flaw, so that verdicts are libpng's alone. Thread-safe.
std::optional<Array> DecodePlainPng(Bytes bytes, PngExpansion expansion, const Limits& limits);

/// Undoes the filter of one row, of `size` bytes with `step` to a pixel. `from` starts with the
/// filter's type. All three may be read, and `to` written, for 16 bytes past their end.
bool UnfilterRow(const std::uint8_t* from, const std::uint8_t* above, std::uint8_t* to,
                 std::size_t size, std::size_t step);

}  // namespace sureload
