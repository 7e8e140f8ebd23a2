#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "loader/syntax/spec_values.h"
#include "loader/transforms/resample.h"
#include "loader/transforms/warp.h"
#include "sureload/transform.h"
#include "values/random.h"

// What one step of a field's `transform` gives the loader. Const use is thread-safe.

namespace sureload {

class GeometricStep;
class ValueStep;

/// A step with its parameters. Derive from one of its two kinds.
class Step {
 public:
  virtual ~Step() = default;

  /// Its value in a spec; null if it takes none.
  [[nodiscard]] virtual SpecJson Describe() const = 0;
  /// What is wrong with its parameters; empty if nothing is.
  [[nodiscard]] virtual std::string FindMistake() const = 0;
  /// The struct that stands for it in Field::transform, if there is one.
  [[nodiscard]] virtual std::optional<Transform> AsTransform() const { return std::nullopt; }

  /// Exactly one of these is not null.
  [[nodiscard]] virtual const GeometricStep* geometric() const { return nullptr; }
  [[nodiscard]] virtual const ValueStep* by_value() const { return nullptr; }

 private:
  friend class GeometricStep;
  friend class ValueStep;
  Step() = default;
};

/// Moves pixels. Neighbours fold into one warp, so that pixels are resampled once.
class GeometricStep : public Step {
 public:
  /// Returns false if it needs a warp of its own. Whether it fails must not depend on the draws.
  virtual Result<bool> AddTo(WarpBuilder& warp, Random& random) const = 0;
  /// Whether the draws decide which pixels are left.
  [[nodiscard]] virtual bool crops_at_random() const { return false; }

  [[nodiscard]] const GeometricStep* geometric() const final { return this; }
};

/// Changes the values or the layout of real numbers, whose channels or columns are the last axis.
class ValueStep : public Step {
 public:
  [[nodiscard]] virtual Result<Array> Apply(const Array& array) const = 0;

  /// Whether it treats all elements alike, wherever the channels are.
  [[nodiscard]] virtual bool ignores_layout() const { return false; }
  [[nodiscard]] virtual bool moves_channels() const { return false; }
  /// Has the pass that resamples an RGB image do its work too, if that can.
  virtual bool FuseInto(Finish& /*finish*/) const { return false; }
  /// Whether that pass is the faster way even with nothing to resample.
  [[nodiscard]] virtual bool prefers_fused_pass() const { return false; }

  [[nodiscard]] const ValueStep* by_value() const final { return this; }
};

using StepPointer = std::shared_ptr<const Step>;

struct StepType {
  std::string_view name;
  /// The JSON Schema of its value, and its parser. Neither is set if it takes none.
  std::string_view schema;
  StepPointer (*read)(const Node& value) = nullptr;
  /// Set if it may be written as its name alone.
  StepPointer (*bare)() = nullptr;
  /// For a step with a struct in Transform. Gives null for another step's.
  StepPointer (*adopt)(const Transform& transform) = nullptr;
  /// Draws are keyed by a hash of the name. Those that came before that rule keep their number.
  std::optional<std::int64_t> released_draw_key;
};

#define SURELOAD_STEP(step) extern const StepType step;
#include "loader/transforms/registry.def"
#undef SURELOAD_STEP

std::span<const StepType* const> AllSteps();

/// A base for a step whose parameters are a struct in Transform.
template <typename Kind, typename Struct>
class StepWith : public Kind {
 public:
  using Parameters = Struct;

  explicit StepWith(Struct parameters) : parameters_(std::move(parameters)) {}
  [[nodiscard]] std::optional<Transform> AsTransform() const final { return parameters_; }

 protected:
  [[nodiscard]] const Struct& parameters() const { return parameters_; }

 private:
  Struct parameters_;
};

template <typename Class>
StepPointer MakeStep(typename Class::Parameters parameters) {
  return std::make_shared<Class>(std::move(parameters));
}

/// StepType::adopt for such a step.
template <typename Class>
StepPointer Adopt(const Transform& transform) {
  const auto* parameters = std::get_if<typename Class::Parameters>(&transform);
  return parameters != nullptr ? MakeStep<Class>(*parameters) : nullptr;
}

/// The fault for an array that a step cannot take. `need` is as in "chw needs [H, W]".
Fault WrongShape(const Array& array, const std::string& need);

}  // namespace sureload
