#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "codecs/options.h"

namespace sureload {

/// Decodes the array `key` of an npz file, after checking its CRC. An empty key stands for the
/// only array. Thread-safe.
Result<Array> DecodeNpz(const Array& file, std::string_view key, const Limits& limits);

/// Decodes every array, in the file's order. `limits.decoded_bytes` bounds their sum.
Result<std::vector<std::pair<std::string, Array>>> DecodeWholeNpz(const Array& file,
                                                                  const Limits& limits);

}  // namespace sureload
