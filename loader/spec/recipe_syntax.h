#pragma once

#include "loader/syntax/spec_values.h"

// The nested keys of a recipe, read and written out again. The readers throw SpecError.

namespace sureload {

Coordinates ReadCoordinates(const Node& node);
Partition ReadPartition(const Node& node);
SampleWeights ReadWeights(const Node& node);

/// These add the keys that differ from their defaults.
void DescribeRole(const Field& field, SpecJson& json);
void DescribeRecipe(const Spec& spec, SpecJson& json);

}  // namespace sureload
