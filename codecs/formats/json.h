#pragma once

#include <optional>
#include <string_view>

#include "codecs/options.h"

namespace sureload {

/// Decodes the value at the dotted path `key`, in which `*` maps over a list. Numbers and nested
/// lists of them become `dtype`, or float64, so that 3 and 3.5 agree between files; booleans become
/// bool and strings text. Objects, and any value if `dtype` is text, become their JSON text.
/// Python's NaN and Infinity are understood, and null among numbers is NaN. Thread-safe.
Result<Array> DecodeJson(std::string_view text, std::string_view key, std::optional<DType> dtype);

/// Whether brackets nest deeper than any real document's, which would exhaust the stack.
bool NestsTooDeep(std::string_view json);

}  // namespace sureload
