#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "loader/syntax/spec_values.h"
#include "loader/transforms/resample.h"
#include "loader/transforms/scene.h"
#include "values/random.h"

// What one step of a `transform` or of `augment` gives the loader. Const use is thread-safe.

namespace sureload {

class GeometricStep;
class ValueStep;
class PixelStep;
class SpatialStep;
class GroupStep;

/// A step with its parameters, which were checked as they were read. Derive from one of its kinds.
class Step {
 public:
  virtual ~Step() = default;

  /// Whether the draws decide where a pixel goes.
  [[nodiscard]] virtual bool moves_at_random() const { return false; }

  /// Exactly one of these is not null.
  [[nodiscard]] virtual const GeometricStep* geometric() const { return nullptr; }
  [[nodiscard]] virtual const ValueStep* by_value() const { return nullptr; }
  [[nodiscard]] virtual const PixelStep* on_pixels() const { return nullptr; }
  [[nodiscard]] virtual const SpatialStep* spatial() const { return nullptr; }
  [[nodiscard]] virtual const GroupStep* group() const { return nullptr; }

 private:
  friend class GeometricStep;
  friend class ValueStep;
  friend class PixelStep;
  friend class SpatialStep;
  friend class GroupStep;
  Step() = default;
};

/// Moves pixels, and in `augment` boxes and keypoints with them.
class GeometricStep : public Step {
 public:
  /// Whether it fails must not depend on its draws.
  virtual std::optional<Fault> AddTo(Motion& motion, Random& random) const = 0;
  [[nodiscard]] virtual bool resamples() const { return false; }

  enum class Size : std::uint8_t {
    kKept,
    /// What it leaves is as certain as what it was given.
    kFollows,
    kFixed,
    kDrawn,
  };
  [[nodiscard]] virtual Size size() const { return Size::kKept; }
  /// Whether it fails on an image that is too small.
  [[nodiscard]] virtual bool needs_room() const { return false; }
  [[nodiscard]] virtual bool may_pad() const { return false; }

  [[nodiscard]] const GeometricStep* geometric() const final { return this; }
};

/// Changes the values or the layout of real numbers, whose channels or columns are the last axis.
class ValueStep : public Step {
 public:
  [[nodiscard]] virtual Result<Array> Apply(const Array& array) const = 0;
  /// Whether it fails on any array that holds `value`, as a table does that lacks the key.
  [[nodiscard]] virtual bool Refuses(double /*value*/) const { return false; }
  /// For a preview: the share of full scale that it turned into `value`, if it normalises.
  [[nodiscard]] virtual double Undo(double value, std::size_t /*channel*/) const { return value; }

  /// Whether it treats all elements alike, wherever the channels are.
  [[nodiscard]] virtual bool ignores_layout() const { return false; }
  [[nodiscard]] virtual bool moves_channels() const { return false; }
  [[nodiscard]] virtual bool gives_floats() const { return false; }
  /// Has the pass that resamples an RGB image do its work too, if that can.
  virtual bool FuseInto(Finish& /*finish*/) const { return false; }
  /// Whether that pass is the faster way even with nothing to resample.
  [[nodiscard]] virtual bool prefers_fused_pass() const { return false; }

  [[nodiscard]] const ValueStep* by_value() const final { return this; }
};

/// Changes one image by its draws, and keeps its type and shape.
class PixelStep : public Step {
 public:
  /// May write to `image`, and return it. It is uint8 with 1 or 3 channels, and `chw` is false,
  /// unless the step takes any image.
  virtual Result<Array> Alter(const Array& image, bool chw, Random& random) const = 0;
  [[nodiscard]] virtual bool takes_any_image() const { return false; }
  /// Whether it does the same whatever it draws.
  [[nodiscard]] virtual bool fixed() const { return false; }

  [[nodiscard]] const PixelStep* on_pixels() const final { return this; }
};

/// Moves or picks points and their boxes.
class SpatialStep : public Step {
 public:
  virtual void AddTo(Scene& scene, Random& random) const = 0;
  /// Whether its draws or the data decide how many rows are left; and whether it fixes that.
  [[nodiscard]] virtual bool drops_rows() const { return false; }
  [[nodiscard]] virtual bool counts_points() const { return false; }

  [[nodiscard]] const SpatialStep* spatial() const final { return this; }
};

struct Link;

/// Holds other steps, which are taken or left together.
class GroupStep : public Step {
 public:
  [[nodiscard]] virtual const std::vector<Link>& links() const = 0;
  virtual bool IsTaken(Random& random) const = 0;

  [[nodiscard]] const GroupStep* group() const final { return this; }
};

using StepPointer = std::shared_ptr<const Step>;

struct StepType {
  std::string_view name;
  /// The JSON Schema of its value, and its parser. Neither is set if it takes none.
  std::string_view schema;
  StepPointer (*read)(const Node& value) = nullptr;
  /// Set if it may be written as its name alone.
  StepPointer (*bare)() = nullptr;
};

#define SURELOAD_STEP(step) extern const StepType step;
#include "loader/transforms/registry.def"
#undef SURELOAD_STEP

std::span<const StepType* const> AllSteps();

/// The fault for an array that a step cannot take. `need` is as in "chw needs [H, W]".
Fault WrongShape(const Array& array, const std::string& need);

}  // namespace sureload
