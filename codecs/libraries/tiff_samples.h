#pragma once

#include "codecs/libraries/tiff_handle.h"

// Both read the current directory.

namespace sureload {

/// Every band as stored, as [H, W] or [H, W, C].
Result<Array> ReadTiffSamples(TiffHandle& tiff, const Limits& limits);

/// 8-bit RGB, from any colour space that libtiff converts. Rows are in the order stored.
Result<Array> ConvertTiffToRgb(TiffHandle& tiff, const Limits& limits);

}  // namespace sureload
