#pragma once

#include <utility>

#include "sureload/fault.h"
#include "sureload/transform.h"

namespace sureload {

/// Applies one transform that is not geometric to an array of real numbers, whose channels or
/// columns are its last axis.
Result<Array> ApplyValueStep(const Transform& step, const Array& array);

/// The factor and offset that normalise one channel of values of `dtype`.
std::pair<float, float> NormalizeChannel(const transform::Normalize& step, DType dtype,
                                         std::size_t channel);

}  // namespace sureload
