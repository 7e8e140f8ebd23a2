#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "codecs/codec.h"

// For the formats that hold arrays by name.

namespace sureload {

/// The place of `key` among the names. An empty key stands for the only array.
Result<std::size_t> FindArray(std::string_view format, std::span<const std::string> names,
                              std::string_view key);

/// Reads the array at a place among the names, within the limits that it is given.
using ArrayReader = std::function<Result<Array>(std::size_t place, const Limits& limits)>;

/// Each field's array. For `every_key` it gives all but the unsupported ones, and then
/// `limits.decoded_bytes` bounds their sum.
Decoded DecodeArrays(std::string_view format, std::span<const std::string> names,
                     const DecodeRequest& request, const ArrayReader& read);

}  // namespace sureload
