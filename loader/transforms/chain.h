#pragma once

#include <cstdint>
#include <vector>

#include "loader/syntax/mistake.h"
#include "loader/transforms/step.h"

namespace sureload {

/// A step in its place.
struct Link {
  const StepType* type = nullptr;
  StepPointer step;
  /// How many steps of its type come before it in the field.
  std::int64_t earlier = 0;

  /// Its draws for the sample `key`. They are the same in every field that has this step in this
  /// place, so that fields move together, and other steps do not change them.
  [[nodiscard]] Random Draws(std::uint64_t key) const;
};

using Chain = std::vector<Link>;

/// A field's `transform` and `steps`, in order. Throws SpecError if one of the latter is no step.
Chain ChainOf(const Field& field);

/// Adds one item of a spec's `transform` to the field. Throws SpecError.
void ReadStep(const Node& node, Field& field);
/// `scope` is the field's. Throws SpecError.
void Validate(const Chain& chain, const Scope& scope);
SpecJson Describe(const Link& link);

}  // namespace sureload
