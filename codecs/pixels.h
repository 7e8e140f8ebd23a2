#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "codecs/codec.h"

// Rearranges decoded images, which are [H, W] or [H, W, C] with red first.

namespace sureload {

/// Gives 3 channels for kRgb and kBgr and none for kGray, dropping alpha and keeping the dtype.
/// Gray uses Pillow's weights. kRgb8 is kRgb in uint8, as Pillow's `convert("RGB")` gives it.
Array ConvertColor(const Array& image, Color color);

/// A copy of the given channels of [H, W, C], in the given order.
Array PickChannels(const Array& image, const std::vector<int>& channels);

/// [H, W, 1] as [H, W], and any other [H, W, C] as it is.
Array WithoutLoneChannel(const Array& image);

using Palette = std::vector<std::array<std::uint8_t, 3>>;

/// The colours of an image of uint8 or uint16 ids, which are its first channel. An id beyond the
/// palette is black.
Array ApplyPalette(const Array& ids, Palette palette);

/// Turns the first three channels of an unsigned image of `bits` bits from full-range YCbCr into
/// RGB, in place.
void YccToRgb(const Array& image, int bits);

/// A copy of an unsigned image whose `white` has become the largest value of its type.
Array Stretch(const Array& image, std::uint32_t white);

/// Turns the image upright, given its EXIF orientation from 1 to 8.
Array Orient(const Array& image, int orientation);

/// Gives a codec's image, or its remains, the `color` and `exif` that the field asks for.
Decoded AsAskedFor(Result<Array> image, const FileCodec& codec, Bytes file, const Field& field);

}  // namespace sureload
