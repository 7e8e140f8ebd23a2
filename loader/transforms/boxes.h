#pragma once

#include "loader/transforms/motion.h"
#include "loader/transforms/rows.h"

// Boxes and keypoints of an image. Arrays are as AsCoordinates gives them.

namespace sureload {

/// How a field writes its boxes.
class BoxNotation {
 public:
  BoxNotation(const Field& field, BoxFormat format)
      : columns_(CoordinateColumns(field)),
        format_(format),
        normalized_(field.coordinates.normalized == true) {}

  /// In pixels. `image` has its corner at the origin.
  [[nodiscard]] Box Read(const Array& boxes, std::int64_t row, const Box& image) const;
  void Write(const Box& box, const Array& boxes, std::int64_t row, const Box& image) const;

 private:
  std::vector<std::int64_t> columns_;
  BoxFormat format_;
  bool normalized_;
};

/// Those of no size, and those that lie wholly outside the image.
std::optional<BadRows> FindBadBoxes(const Array& boxes, const BoxNotation& notation,
                                    const Box& image);

/// Clips them, and drops those of which nothing is left.
MovedRows MoveBoxes(const Array& boxes, const BoxNotation& notation, const Motion& motion);

Array MoveKeypoints(const Array& keypoints, const Field& field, const Motion& motion);

/// Whether there are coordinates, and all lie within 0 to 1, as shares of an image's sides do.
bool LooksNormalized(const Array& rows, const Field& field);

}  // namespace sureload
