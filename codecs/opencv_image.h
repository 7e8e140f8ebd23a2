#pragma once

#include "codecs/options.h"
#include "codecs/sniff.h"

namespace sureload {

/// Decodes WebP, TIFF, BMP or PNM to its stored channels, red first. With Color::kStored a BMP's
/// palette ids are kept, and a palette TIFF is refused. Throws OutageError if the OpenCV plugin
/// cannot be loaded. Thread-safe.
Result<Array> DecodeWithOpenCv(Kind kind, Bytes bytes, const ImageOptions& options);

/// What cv::imdecode gives for those formats with `flags`, within `limits`.
Result<Array> RunOpenCv(Kind kind, Bytes bytes, int flags, const Limits& limits);

}  // namespace sureload
