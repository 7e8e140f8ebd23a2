#pragma once

#include "codecs/options.h"

namespace sureload {

/// What cv::imread gives for a good file with these IMREAD flags, and our verdict on a bad one.
/// The REDUCED flags apply only to JPEG; other formats come back at full size. Thread-safe.
Result<Array> DecodeLikeImread(const Array& file, int flags, const Limits& limits);

}  // namespace sureload
