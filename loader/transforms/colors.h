#pragma once

#include <cstdint>
#include <optional>

#include "sureload/fault.h"

// torchvision's adjustments of colour, as it does them to uint8 tensors, but with Pillow's gray.
// Each changes a photo in place: uint8 of [H, W], [H, W, 1], or [H, W, 3] in RGB order.

namespace sureload {

/// A fault unless the array is such a photo.
std::optional<Fault> FindNoPhoto(const Array& array);
inline std::int64_t ChannelsOf(const Array& image) {
  return image.shape().size() == 3 ? image.shape()[2] : 1;
}

void AdjustBrightness(const Array& photo, float factor);
void AdjustContrast(const Array& photo, float factor);
void AdjustSaturation(const Array& photo, float factor);
/// `turns` of the colour wheel, from -0.5 to 0.5.
void AdjustHue(const Array& photo, float turns);
void Solarize(const Array& photo, double threshold);
void Posterize(const Array& photo, std::int64_t bits);

// These go through a table of levels.
void AutoContrast(const Array& photo);
void Equalize(const Array& photo);

}  // namespace sureload
