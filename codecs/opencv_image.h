#pragma once

#include "codecs/codec.h"

// For the formats that OpenCV decodes, whose codecs have a `read_header`. Both throw OutageError if
// the plugin cannot be loaded, and are thread-safe.

namespace sureload {

/// The stored channels, red first.
Result<Array> DecodeWithOpenCv(const FileCodec& codec, Bytes bytes, const Limits& limits);

/// What cv::imdecode gives with `flags`.
Result<Array> RunOpenCv(const FileCodec& codec, Bytes bytes, int flags, const Limits& limits);

/// Of cv::ImreadModes.
inline constexpr int kImreadUnchanged = -1;
inline constexpr int kImreadGray = 0;

}  // namespace sureload
