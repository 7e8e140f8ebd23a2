#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "codecs/image.h"
#include "loader/transforms/chain.h"

namespace sureload {

/// An image of which only what the transforms read was decoded.
struct PartialImage {
  /// What a whole decode would have given.
  Shape shape;
  Region region;
  int reduction = 1;
};

/// Applies one field's transforms, with the random draws of one sample.
class Transformer {
 public:
  /// With `keep_finite`, a result that is not finite is a fault. `chain` is the field's; those
  /// and the limits must outlive it.
  Transformer(const Field& field, const Chain& chain, const Limits& limits, std::uint64_t key,
              bool keep_finite);

  /// The least that must be decoded of an image of this shape, for all of the field's views.
  /// `augmented` is what `augment` does to it first.
  static PartRequest Request(const Field& field, const Chain& chain, const Limits& limits,
                             std::uint64_t key, const Shape& shape,
                             const std::optional<Motion>& augmented);

  /// `partial` is set if `input` was decoded on such a request. The result may be written to
  /// `room`, if that has its dtype and size. Whether it fails never depends on the random draws.
  [[nodiscard]] Result<Array> Apply(const Array& input, const std::optional<PartialImage>& partial,
                                    const std::optional<Motion>& augmented,
                                    const std::optional<Array>& room) const;

 private:
  [[nodiscard]] Interpolation InterpolationOf(const Motion& motion, DType dtype) const;
  [[nodiscard]] std::optional<Fault> TryValueSteps(const Array& input) const;
  [[nodiscard]] bool NoLevelCanFail(const Shape& shape) const;
  [[nodiscard]] Result<Motion> PlanMotion(const Shape& shape, std::size_t& next) const;
  [[nodiscard]] Result<Array> Render(const Array& image, const std::optional<PartialImage>& partial,
                                     const Motion& motion, const std::optional<Array>& room,
                                     std::size_t& next) const;

  const Field& field_;
  const Chain& chain_;
  const Limits& limits_;
  std::vector<DrawnStep> steps_;
  bool keep_finite_;
};

/// Seeds one of a field's `views`. The first has the sample's own draws.
std::uint64_t ViewKey(std::uint64_t key, std::int64_t view);

/// A fault unless an array of this shape is an image.
std::optional<Fault> FindNoImage(const Shape& shape);

}  // namespace sureload
