#pragma once

#include <string_view>

#include "codecs/options.h"

namespace sureload {

/// Decodes an npy file of any numeric dtype, to native byte order and row-major layout. The result
/// shares `file`'s buffer where nothing needs converting. Pickles are kUnsupported. Thread-safe.
Result<Array> DecodeNpy(const Array& file, const Limits& limits);

/// NumPy's code for the type, such as "<f4". It has no bfloat16, so that is "|V2".
std::string NumpyCode(DType dtype);
/// The type for a code without its byte order, such as "f4".
std::optional<DType> FromNumpyCode(std::string_view code);

}  // namespace sureload
