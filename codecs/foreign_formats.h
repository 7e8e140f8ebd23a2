#pragma once

#include <string_view>

#include "codecs/options.h"

namespace sureload {

/// As in "a FITS file", for the formats that we know and do not decode. Empty for others.
std::string_view NameForeignFormat(Bytes bytes);

}  // namespace sureload
