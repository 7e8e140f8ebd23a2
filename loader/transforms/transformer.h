#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "codecs/image.h"
#include "loader/checks/schema.h"
#include "loader/transforms/chain.h"

namespace sureload {

/// An image of which only what the transforms read was decoded.
struct PartialImage {
  /// What a whole decode would have given.
  Shape shape;
  Region region;
  int reduction = 1;
};

/// How far an array has come, if a field's leading steps were done to it earlier.
struct Progress {
  /// What it was decoded as.
  Layout decoded;
  std::size_t steps = 0;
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
  /// The same for its first `count` steps, which draw nothing. Nothing if what they leave would not
  /// serve every draw, because the draws decide how far the image is reduced.
  static std::optional<PartRequest> RequestLeading(const Field& field, const Chain& chain,
                                                   const Limits& limits, const Shape& shape,
                                                   std::size_t count);
  /// The same for an array that is at hand in full size. Empty for all of it.
  static Region RequestStored(const Field& field, const Chain& chain, const Limits& limits,
                              std::uint64_t key, const Shape& shape,
                              const std::optional<Motion>& augmented, const Progress& progress);

  /// `partial` is set if `input` was decoded on such a request. The result may be written to
  /// `room`, if that has its dtype and size. Whether it fails never depends on the random draws.
  [[nodiscard]] Result<Array> Apply(const Array& input, const std::optional<PartialImage>& partial,
                                    const std::optional<Motion>& augmented,
                                    const std::optional<Array>& room,
                                    const Progress& progress = {}) const;

  struct Advanced {
    Array array;
    std::size_t steps = 0;
  };
  /// Does those of the first `count` steps after which Apply can go on, and give to the last bit
  /// what it would have. It stops before the elements grow wider. Nothing if there is a fault.
  [[nodiscard]] std::optional<Advanced> ApplyLeading(const Array& input,
                                                     const std::optional<PartialImage>& partial,
                                                     std::size_t count) const;

 private:
  static PartRequest RequestForViews(const std::vector<Transformer>& views, const Shape& shape,
                                     const std::optional<Motion>& augmented,
                                     const Progress& progress, bool may_reduce);
  static std::vector<Transformer> ViewsOf(const Field& field, const Chain& chain,
                                          const Limits& limits, std::uint64_t key);
  [[nodiscard]] Transformer Leading(std::size_t count) const;
  [[nodiscard]] bool LeavesPassOpen(const Shape& shape, std::size_t next) const;
  [[nodiscard]] bool EndedInPass(const Progress& progress) const;
  [[nodiscard]] Interpolation InterpolationOf(const Motion& motion, DType dtype) const;
  [[nodiscard]] std::optional<Fault> TryValueSteps(const Array& input) const;
  [[nodiscard]] bool NoLevelCanFail(const Shape& shape) const;
  [[nodiscard]] std::optional<Fault> Vet(const Array& input, bool safe, bool augmented) const;
  [[nodiscard]] Result<Motion> PlanMotion(const Shape& shape, std::size_t& next,
                                          bool resampled = false) const;
  [[nodiscard]] Result<Array> Render(const Array& image, const std::optional<PartialImage>& partial,
                                     const Motion& motion, const std::optional<Array>& room,
                                     std::size_t& next) const;
  [[nodiscard]] Result<Array> TakeStep(const Array& current, const Array& input,
                                       const std::optional<PartialImage>& partial,
                                       const std::optional<Array>& room, std::size_t& next) const;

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
