#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "loader/pipeline/sample.h"
#include "loader/spec/own_moves.h"

namespace sureload {

/// What the voters show of one field: whether it holds pictures, labels, coordinates or rows. It
/// goes by the values and the files' traits, and never by a name.
class FieldEvidence {
 public:
  /// `field` must outlive it.
  explicit FieldEvidence(const Field& field) : field_(field) {}

  /// `longest_side` is of the sample's pictures, or 0.
  void Add(const Sample::FieldState& state, std::int64_t longest_side);

  /// False for text and single numbers, which no step could leave behind.
  [[nodiscard]] bool IsArray() const;
  [[nodiscard]] bool IsPictureFile() const;
  /// It is a palette image, or a lossless one of few values.
  [[nodiscard]] bool HasFewValues() const;
  [[nodiscard]] bool HasPalette() const { return 2 * palettes_ > decoded_; }
  [[nodiscard]] bool HasHoles() const { return 2 * holes_ > decoded_; }
  /// Of the first voter that gave one.
  [[nodiscard]] std::optional<DType> dtype() const;
  /// None of its fractions is over 1, so resizing would not change what they point at.
  [[nodiscard]] bool IsInShares() const { return in_shares_ > 0 && in_shares_ == within_image_; }
  [[nodiscard]] bool HoldsVectors() const { return vectors_; }
  /// Each row is a few points, as the keypoints of one person are.
  [[nodiscard]] bool IsGroupsOfPoints() const;
  /// Its rows are narrow, as those of boxes and points are.
  [[nodiscard]] bool IsNarrow() const;
  [[nodiscard]] bool IsFloat() const;
  [[nodiscard]] bool RowsVary() const;
  /// Its values could be places in the sample's pictures. With `as_rows`, they must also have the
  /// form of a box or of a table.
  [[nodiscard]] bool MayBeCoordinates(bool as_rows) const;
  [[nodiscard]] bool HasSizeOf(const FieldEvidence& other) const;
  /// It has as many rows as `other` in each sample, and that can hardly be chance.
  [[nodiscard]] bool HasRowsOf(const FieldEvidence& other) const;

  [[nodiscard]] std::size_t voters() const { return layouts_.size(); }
  /// Unset if that voter gave no image.
  [[nodiscard]] std::optional<Sides> SidesIn(std::size_t voter) const;
  /// Of the first voter that gave one; else empty.
  [[nodiscard]] Shape example() const;

 private:
  const Field& field_;
  // For each voter, as it was decoded.
  std::vector<std::optional<Layout>> layouts_;
  std::int64_t decoded_ = 0;
  std::int64_t pictures_ = 0;
  std::int64_t palettes_ = 0;
  std::int64_t holes_ = 0;
  bool vectors_ = false;
  // Voters for and against. Those that are empty or of one value show nothing.
  std::int64_t few_values_ = 0;
  std::int64_t many_values_ = 0;
  std::int64_t within_image_ = 0;
  std::int64_t beyond_image_ = 0;
  std::int64_t in_shares_ = 0;
};

}  // namespace sureload
