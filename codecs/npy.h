#pragma once

#include <string_view>

#include "codecs/options.h"

namespace sureload {

/// Decodes an npy file of any numeric dtype, to native byte order and row-major layout. The result
/// shares `file`'s buffer where nothing needs converting. Pickles are kUnsupported. Thread-safe.
Result<Array> DecodeNpy(const Array& file, const Limits& limits);

/// NumPy's code for the type, such as "<f4". It has no bfloat16, so that is "|V2".
std::string NumpyCode(DType dtype);

/// The bytes of data that a header's dict announces, for any type but pickled objects.
std::optional<std::uint64_t> NpyDataSize(std::string_view header);

}  // namespace sureload
