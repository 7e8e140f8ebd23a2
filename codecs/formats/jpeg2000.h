#pragma once

#include "codecs/options.h"

namespace sureload {

struct Jpeg2000Image {
  /// [H, W] or [H, W, C].
  Array pixels;
  int bits = 8;
  /// The first three channels are YCbCr.
  bool ycc = false;
  bool cmyk = false;
  bool palette = false;
};

/// The samples of a JP2 file or a bare codestream. With `ids`, a palette is not applied.
Result<Jpeg2000Image> ReadJpeg2000(Bytes file, bool ids, const Limits& limits);

}  // namespace sureload
