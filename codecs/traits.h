#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "sureload/array.h"

namespace sureload {

/// What a file says of itself besides its values. It is evidence of what a field holds, and of
/// whether a sample's files belong together.
struct Traits {
  /// It is in a format for images.
  bool picture = false;
  bool lossy = false;
  bool palette = false;
  /// Its values are vectors in pixels, as optical flow's are.
  bool vectors = false;
  /// The EXIF orientation, from 1 to 8, whether or not it was applied.
  int orientation = 1;
  /// Of sound, the frames in a second; otherwise 0.
  std::int64_t rate = 0;
  /// The first three rows of the map from a volume's voxels to space.
  std::optional<std::array<double, 12>> affine;
  /// As CountFewValues and HasHoles give them, where the loader has looked.
  std::optional<int> few_values;
  bool holes = false;
};

/// How many distinct pixels an image has, if they are as few as a mask's; otherwise 0.
int CountFewValues(const Array& image);

/// Whether it has more than 8 bits, and many zeros, as a depth map has where there was no reading.
bool HasHoles(const Array& image);

}  // namespace sureload
