#pragma once

#include <cstdint>
#include <functional>

#include "codecs/options.h"

namespace sureload {

/// A part of an image, in pixels.
struct Region {
  std::int64_t top = 0;
  std::int64_t left = 0;
  std::int64_t height = 0;
  std::int64_t width = 0;
};

/// What to decode of a JPEG.
struct JpegRequest {
  /// Decode at 1/1, 1/2, 1/4 or 1/8 of the size, rounded up.
  int reduction = 1;
  /// In reduced pixels; empty for all of the image.
  Region region;
  /// Stop below the region. Later damage goes unseen, so this is only for bytes known to be good.
  bool stop_early = false;
  /// Make gray from the luma channel, as OpenCV does, and not from RGB, as Pillow does.
  bool gray_from_luma = false;
};

struct JpegPart {
  /// Covers `region`, which contains the one asked for. Those pixels equal a whole decode's.
  Array pixels;
  Region region;
};

/// Decodes a whole JPEG. Fails with kTruncated or kCorrupt whenever pixels were lost, including
/// the cases that libjpeg only warns about; those faults carry the remains. Thread-safe.
Result<Array> DecodeJpeg(Bytes bytes, const ImageOptions& options);

/// The same verdict, with less work. `choose` is given the shape of the whole decoded image.
Result<JpegPart> DecodeJpegPart(Bytes bytes, const ImageOptions& options,
                                const std::function<JpegRequest(const Shape&)>& choose);

/// 1 for gray, 3 for colour, 4 for CMYK, and 0 if the header is damaged.
int CountJpegComponents(Bytes bytes);

}  // namespace sureload
