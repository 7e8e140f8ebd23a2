#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "loader/checks/field_value.h"
#include "loader/pipeline/dataset.h"
#include "loader/pipeline/sample.h"
#include "sureload/batch.h"

namespace sureload {

/// Memory that is set aside for one field of a batch before its samples load. At most one is set.
struct Room {
  /// For raw files whose sizes the manifest gives: they are read straight into it, end to end. It
  /// is allocated on first use, when the pool has the buffer that was in a CPU cache last.
  std::function<Array()> files;
  /// For a stacked field whose layout is known: each sample's value is written to its slot.
  std::optional<Array> stack;
};

/// Sets aside what it can, and tells the samples' reads about it.
Room Reserve(const Dataset& dataset, std::size_t field, std::span<Sample> samples);

/// The part of a stack that belongs to one sample.
Array StackSlot(const Array& stack, std::int64_t slot);

/// A fault if the value could not be batched. `index` is the field's in `schema`.
std::optional<Fault> FindUnbatchable(const Field& field, const Schema& schema, std::size_t index,
                                     const FieldValue& value);

/// Adds the entries of one of the dataset's outputs to `batch`. There must be at least one value.
/// Values that are already in their place in `room` are not copied.
void CollateField(const Dataset& dataset, std::size_t field, std::span<const FieldValue> values,
                  const Room& room, Batch& batch);

}  // namespace sureload
