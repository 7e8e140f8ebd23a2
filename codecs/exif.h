#pragma once

#include <cstdint>
#include <optional>

#include "codecs/codec.h"

namespace sureload {

/// What some formats put before their EXIF data.
inline constexpr std::string_view kExifMark("Exif\0\0", 6);

/// The first value of `tag` in the first directory of a TIFF structure, which EXIF data is too.
std::optional<std::int64_t> FindTiffTag(Bytes bytes, int tag);

/// The EXIF orientation of an image file, from 1 to 8; 1 if it has none.
int ReadOrientation(const FileCodec& codec, Bytes file);

/// The same for the EXIF data alone.
int OrientationInExif(Bytes exif);

}  // namespace sureload
