#pragma once

#include <cstdint>
#include <string_view>

#include "sureload/array.h"

// What image codecs and the transforms say to each other.

namespace sureload {

/// A part of an image, in pixels.
struct Region {
  std::int64_t top = 0;
  std::int64_t left = 0;
  std::int64_t height = 0;
  std::int64_t width = 0;
};

/// What to decode of an image.
struct PartRequest {
  /// Decode at 1/1, 1/2, 1/4 or 1/8 of the size, rounded up.
  int reduction = 1;
  /// In reduced pixels; empty for all of the image.
  Region region;
  /// Stop below the region. Later damage goes unseen, so this is only for bytes known to be good.
  bool stop_early = false;
  /// Make gray from the luma channel, as OpenCV does, and not from RGB, as Pillow does.
  bool gray_from_luma = false;
  /// What the codec made of these very bytes, to go straight to the region. One that is seen not to
  /// fit them is a fault.
  std::string_view seek_table;
};

struct ImagePart {
  /// Covers `region`, which contains the one asked for. Those pixels equal a whole decode's.
  Array pixels;
  Region region;
};

}  // namespace sureload
