#pragma once

#include <utility>
#include <vector>

#include "sureload/array.h"

namespace sureload {

/// Each value times a factor plus an offset, which repeat along the array. Gives float32.
Array Affine(const Array& array, const std::vector<std::pair<float, float>>& channels);

}  // namespace sureload
