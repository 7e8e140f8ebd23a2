#pragma once

#include <optional>

#include "codecs/options.h"

namespace sureload {

/// What cv::imdecode gives with `flags`, if anything. The caller has applied the limits. Throws
/// MissingLibrary. Thread-safe.
std::optional<Array> RunOpenCv(Bytes bytes, int flags);

/// Of cv::ImreadModes.
inline constexpr int kImreadUnchanged = -1;
inline constexpr int kImreadGray = 0;

}  // namespace sureload
