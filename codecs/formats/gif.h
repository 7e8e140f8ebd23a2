#pragma once

#include "codecs/probe.h"

namespace sureload {

struct GifOutline {
  std::int64_t frames = 0;
  /// The last frame that says anything on the matter has a transparent colour.
  bool ends_transparent = false;
};

/// Follows the frames, and tells `file` what it must hold.
GifOutline WalkGif(Probe& file);

}  // namespace sureload
