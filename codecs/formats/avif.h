#pragma once

#include "codecs/libraries/readers.h"

namespace sureload {

/// ReadAvif, for a file that may be cut or hold sound.
Result<AvifImage> ReadAvifFile(const Array& file, bool with_exif, const Limits& limits);

}  // namespace sureload
