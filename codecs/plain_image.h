#pragma once

#include "codecs/codec.h"

namespace sureload {

struct PlainImage {
  /// Gray or RGB, perhaps with alpha.
  Array pixels;
  /// Of an integer sample, if that is known; otherwise 0.
  int bits = 0;
  int orientation = 1;
};

/// The first picture of a file, as OpenCV's decoder of that format has it before the flags apply.
Result<PlainImage> ReadPlainImage(const FileCodec& codec, const Array& file, const Limits& limits);

}  // namespace sureload
