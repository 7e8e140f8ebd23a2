#pragma once

#include "loader/pipeline/stages/stages.h"

namespace sureload {

/// The array that takes a missing part's place, or the part's fault with why there is none. It has
/// the form of the field's other files, or else of its files in other samples, as far as the
/// `shape` rule leaves that open. Where the number of rows is free, it has the fewest.
Result<Array> MakeStandIn(const Dataset& dataset, std::size_t index, const DecodedField& decoded,
                          const Absence& absence, const AxisSizes& sizes);

}  // namespace sureload
