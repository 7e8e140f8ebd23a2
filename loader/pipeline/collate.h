#pragma once

#include <optional>
#include <span>
#include <vector>

#include "loader/checks/field_value.h"
#include "loader/pipeline/dataset.h"
#include "sureload/batch.h"

namespace sureload {

/// The array that `count` samples of a stacked field will fill, if its layout is known.
std::optional<Array> AllocateStack(const Dataset& dataset, std::size_t field, std::int64_t count);

/// The part of such an array that belongs to one sample.
Array StackSlot(const Array& stack, std::int64_t slot);

/// Adds the field's entries to `batch`. There must be at least one value. `stack` is from
/// AllocateStack, and values that are already in their place in it are not copied.
void CollateField(const Dataset& dataset, std::size_t field, std::span<const FieldValue> values,
                  const std::optional<Array>& stack, Batch& batch);

}  // namespace sureload
