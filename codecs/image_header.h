#pragma once

#include <cstdint>

#include "codecs/options.h"
#include "codecs/sniff.h"

namespace sureload {

struct ImageHeader {
  std::int64_t height = 0;
  std::int64_t width = 0;
  /// An upper bound, once decoded.
  int bytes_per_pixel = 4;
  bool palette = false;
};

/// Reads the size of a WebP, TIFF, BMP or PNM image, so that limits apply before OpenCV allocates.
/// Fails with kTruncated where the header promises more bytes than there are.
Result<ImageHeader> ReadImageHeader(Kind kind, Bytes bytes);

/// The EXIF orientation of a JPEG, PNG or WebP file; 1 if it has none.
int ReadOrientation(Kind kind, Bytes bytes);

}  // namespace sureload
