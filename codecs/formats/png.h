#pragma once

#include <cstdint>

#include "codecs/options.h"

namespace sureload {

/// How much of what a PNG leaves implicit is made explicit.
enum class PngExpansion : std::uint8_t {
  /// Palette ids and sub-byte values as they are stored.
  kNone,
  /// Palettes become RGB, and sub-byte gray is scaled to 0..255.
  kColors,
  /// The same, and the transparency chunk of a colour image becomes an alpha channel.
  kAlpha,
  /// As kColors, and then libpng's own conversion to gray, which OpenCV uses.
  kGray,
};

/// Decodes a whole PNG to [H, W] or [H, W, C] of uint8 or uint16. Damage to pixels or
/// to a critical chunk is a fault; damage to other chunks is not. Thread-safe.
Result<Array> DecodePng(Bytes bytes, PngExpansion expansion, const Limits& limits);

/// DecodePng without the fast path.
Result<Array> DecodeWithLibpng(Bytes bytes, PngExpansion expansion, const Limits& limits);

}  // namespace sureload
