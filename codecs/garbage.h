#pragma once

#include <cstddef>
#include <optional>

#include "sureload/array.h"

namespace sureload {

/// The place of the first value at which an array of float32 or float64 looks like random bytes, as
/// when a read returned garbage. NaN, Inf, packed colours, a large number that stands for "none"
/// and a column that holds other bits are not taken for that. Nothing for any other type.
std::optional<std::size_t> FindRandomBytes(const Array& values);

}  // namespace sureload
