#pragma once

#include <cstdint>
#include <optional>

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
              bool keep_finite)
      : field_(field), chain_(chain), limits_(limits), key_(key), keep_finite_(keep_finite) {}

  /// The least that must be decoded of an image of this shape.
  [[nodiscard]] PartRequest Request(const Shape& shape) const;

  /// `partial` is set if `input` was decoded on such a request. The result may be written to
  /// `room`, if that has its dtype and size. Whether it fails never depends on the random draws.
  [[nodiscard]] Result<Array> Apply(const Array& input, const std::optional<PartialImage>& partial,
                                    const std::optional<Array>& room) const;

 private:
  [[nodiscard]] bool nearest() const { return field_.color == Color::kStored; }
  [[nodiscard]] std::optional<Fault> TryValueSteps(const Array& input) const;
  [[nodiscard]] bool NoLevelCanFail(const Shape& shape) const;
  [[nodiscard]] Result<Warp> PlanWarp(const Shape& shape, std::size_t& next) const;
  [[nodiscard]] Result<Array> ApplyWarp(const Array& image,
                                        const std::optional<PartialImage>& partial,
                                        const std::optional<Array>& room, std::size_t& next) const;

  const Field& field_;
  const Chain& chain_;
  const Limits& limits_;
  std::uint64_t key_;
  bool keep_finite_;
};

}  // namespace sureload
