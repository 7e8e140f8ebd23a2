#pragma once

#include "codecs/codec.h"

namespace sureload {

/// Decodes all there is in a file that no spec describes, and ends at the first fault. It gives no
/// arrays if only the structure is known, or neither the content nor the name is. Thread-safe.
Decoded DecodeAnyFile(FileBytes& file, const DecodeRequest& request);

/// The same for a file in memory, with the default limits.
Decoded DecodeAnyFile(const Array& file, std::string_view path);

}  // namespace sureload
