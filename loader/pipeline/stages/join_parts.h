#pragma once

#include "loader/pipeline/stages/stages.h"

namespace sureload {

/// The parts as one value, with nothing copied. Those that differ from most are reported, and then
/// there is none.
std::optional<FieldValue> JoinParts(const Field& field, std::size_t index,
                                    std::span<const Part> parts, FieldVerdict& verdict);

}  // namespace sureload
