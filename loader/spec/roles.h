#pragma once

#include <optional>
#include <string>
#include <vector>

#include "loader/transforms/chain.h"

// What `augment` and the fields' roles say of each other.

namespace sureload {

inline bool HoldsPixels(const Field& field) {
  return field.role == Role::kImage || field.role == Role::kMask;
}
/// Whether `augment` may move it.
inline bool HasPlace(const Field& field) { return field.role && field.role != Role::kNone; }
inline bool HoldsRows(const Field& field) { return HasPlace(field) && !HoldsPixels(field); }
/// Whether its values must not be blended.
inline bool HoldsLabels(const Field& field) {
  return field.role == Role::kMask || (!field.role && field.color == Color::kStored);
}
inline bool LiesIn3d(const Field& field) {
  return field.role == Role::kPoints || field.role == Role::kBoxes3d;
}

/// The field's place in the spec.
std::optional<std::size_t> FindField(const Spec& spec, const std::string& name);
/// Whether it is that column of COCO annotations, as in "{boxes}".
bool IsCocoColumn(const Spec& spec, const Field& field, std::string_view column);

BoxFormat BoxFormatOf(const Spec& spec, const Field& field);

/// A spec's `augment`, resolved.
struct Augmentation {
  /// Throws SpecError.
  explicit Augmentation(const Spec& spec);

  /// Whether any step acts on the field's role.
  [[nodiscard]] bool Moves(const Field& field) const {
    return HasPlace(field) && (LiesIn3d(field) ? in_3d : in_2d);
  }
  /// The sample `key`'s draws, for a `frame` of this size.
  [[nodiscard]] Result<Motion> DrawMotion(std::uint64_t key, std::int64_t height,
                                          std::int64_t width) const;
  /// What those draws do to an image of the shape `image`; nothing if they fail.
  [[nodiscard]] std::optional<Motion> Foresee(std::uint64_t key, const Shape& frame_shape,
                                              const Shape& image) const;
  [[nodiscard]] Scene DrawScene(std::uint64_t key) const;

  Chain chain;
  bool in_2d = false;
  bool in_3d = false;
  /// The first image, or else the first mask. Its first file gives the size that steps in 2D, boxes
  /// and keypoints go by.
  std::optional<std::size_t> frame;
};

/// Throws SpecError.
void ValidateRoles(const Spec& spec);

/// Whether the draws or the data decide how many of the field's rows `augment` leaves.
bool LosesRows(const Field& field, const Augmentation& augmentation);

/// For each field that is stacked, though the draws decide how many rows it has.
std::vector<Refusal> FindStackedRows(const Spec& spec, const Augmentation& augmentation);

}  // namespace sureload
