#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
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
  /// Its value; null if it was written as its name alone.
  std::shared_ptr<const SpecJson> written;
  /// Groups count as one type only if they make the same moves, which this is a hash of.
  std::uint64_t variant = 0;

  /// Its draws for the sample `key`. They are the same in every field that has this step in this
  /// place, so that fields move together, and other steps do not change them.
  [[nodiscard]] Random Draws(std::uint64_t key) const;
};

using Chain = std::vector<Link>;

/// A field's `transform`. Throws SpecError.
Chain ChainOf(const Field& field);

/// A spec's `augment`. Throws SpecError.
Chain AugmentOf(const Spec& spec);

/// Throws SpecError.
Link ReadLink(const Node& node);
void Append(Link link, Chain& chain);
/// A `transform` or an `augment`, as Field and Spec hold them. Throws SpecError.
std::vector<std::string> ReadSteps(const Node& list);
/// `scope` is the field's. Throws SpecError.
void Validate(const Chain& chain, const Scope& scope);
void ValidateAugment(const Chain& chain, const Scope& scope);
SpecJson Describe(const Link& link);

/// Every link in order, with those within groups in their place.
std::vector<const Link*> Flatten(const Chain& chain);
bool AnyStep(const Chain& chain, const std::function<bool(const Step&)>& matches);

/// The step whose draws decide the size of what the chain leaves, or null. `before` is the same for
/// what it is given.
const StepType* WhatDrawsSize(const Chain& chain, const StepType* before = nullptr);

/// How many steps at its start draw nothing, give no floats and leave the channels last.
std::size_t CountLeadingSteps(const Chain& chain);
/// Whether the step at `index` may be done in one pass with a geometric one before it.
bool PassMayGoOn(const Chain& chain, std::size_t index);

struct DrawnStep {
  const Step* step;
  Random random;
};

/// The steps that the sample `key` takes, each with its draws. None is a group.
std::vector<DrawnStep> DrawSteps(const Chain& chain, std::uint64_t key);

}  // namespace sureload
