#include "loader/transforms/boxes.h"

#include <algorithm>

#include "values/elements.h"

namespace sureload {
namespace {

// In pixels. A thinner box could round to no size in float32.
constexpr double kThinnest = 0.01;

Box CanvasOf(const Motion& motion) {
  return {0, 0, static_cast<double>(motion.width()), static_cast<double>(motion.height())};
}

// A turned box keeps its corners until an edge cuts it, so that it does not grow at every step.
std::optional<Box> MoveBox(const Box& box, const Motion& motion) {
  std::array<Point, 4> corners = box.corners();
  for (const Motion::Frame& frame : motion.frames()) {
    const Box around = frame.from_source.Around(corners);
    const Box inside = around.Within(frame.bounds);
    if (inside.right <= inside.left || inside.bottom <= inside.top) return std::nullopt;
    if (inside != around)
      std::ranges::transform(inside.corners(), corners.begin(), frame.from_source.Inverse());
  }
  const Box moved = motion.map().Around(corners).Within(CanvasOf(motion));
  const bool left = moved.right - moved.left >= kThinnest && moved.bottom - moved.top >= kThinnest;
  return left ? std::optional(moved) : std::nullopt;
}

bool StaysInView(Point point, const Motion& motion) {
  return std::ranges::all_of(motion.frames(), [&](const Motion::Frame& frame) {
    const auto [x, y] = frame.from_source(point);
    return x >= 0 && y >= 0 && x <= frame.bounds.right && y <= frame.bounds.bottom;
  });
}

// So that a left hand is still called left in the mirror.
Array SwapSides(const Array& keypoints, const std::vector<std::int64_t>& mirrored) {
  const std::int64_t width = keypoints.shape().back();
  RowList rows(keypoints.size() / width);
  for (std::size_t i = 0; i < rows.size(); ++i)
    rows[i] = static_cast<std::int64_t>(i - i % mirrored.size()) + mirrored[i % mirrored.size()];
  return TakeRows(keypoints.View(keypoints.dtype(), {std::ssize(rows), width}), rows)
      .View(keypoints.dtype(), keypoints.shape());
}

}  // namespace

Box BoxNotation::Read(const Array& boxes, std::int64_t row, const Box& image) const {
  const auto at = [&](int i) {
    const double unit = i % 2 == 0 ? image.right : image.bottom;
    return (normalized_ ? unit : 1) * VisitCoordinates(boxes, [&]<typename T>(T) -> double {
             return Scalars<T>(boxes)[row * boxes.shape()[1] + columns_[i]];
           });
  };
  if (format_ == BoxFormat::kXyxy) return {at(0), at(1), at(2), at(3)};
  const double before = format_ == BoxFormat::kCxcywh ? 0.5 : 0;
  const Point corner{at(0) - before * at(2), at(1) - before * at(3)};
  return {corner.x, corner.y, corner.x + at(2), corner.y + at(3)};
}

void BoxNotation::Write(const Box& box, const Array& boxes, std::int64_t row,
                        const Box& image) const {
  std::array values = {box.left, box.top, box.right, box.bottom};
  for (int i = 0; i < 2 && format_ != BoxFormat::kXyxy; ++i) {
    values[i + 2] -= values[i];
    if (format_ == BoxFormat::kCxcywh) values[i] += values[i + 2] / 2;
  }
  VisitCoordinates(boxes, [&]<typename T>(T) {
    for (int i = 0; i < 4; ++i) {
      const double unit = i % 2 == 0 ? image.right : image.bottom;
      Scalars<T>(boxes)[row * boxes.shape()[1] + columns_[i]] =
          static_cast<T>(values[i] / (normalized_ ? unit : 1));
    }
  });
}

std::optional<BadRows> FindBadBoxes(const Array& boxes, const BoxNotation& notation,
                                    const Box& image) {
  return FindBadRows(boxes, [&](std::int64_t row) -> const char* {
    const Box box = notation.Read(boxes, row, image);
    if (box.right <= box.left || box.bottom <= box.top) return "of no size";
    const Box inside = box.Within(image);
    return inside.right <= inside.left || inside.bottom <= inside.top ? "outside its image"
                                                                      : nullptr;
  });
}

MovedRows MoveBoxes(const Array& boxes, const BoxNotation& notation, const Motion& motion) {
  RowList rows;
  std::vector<Box> moved;
  for (std::int64_t row = 0; row < boxes.shape()[0]; ++row) {
    if (const auto box = MoveBox(notation.Read(boxes, row, motion.frames()[0].bounds), motion)) {
      rows.push_back(row);
      moved.push_back(*box);
    }
  }
  const Array out = TakeRows(boxes, rows);
  for (std::int64_t row = 0; row < std::ssize(moved); ++row)
    notation.Write(moved[row], out, row, CanvasOf(motion));
  return {out, std::move(rows)};
}

Array MoveKeypoints(const Array& keypoints, const Field& field, const Motion& motion) {
  if (keypoints.size() == 0) return keypoints;
  const Coordinates& coordinates = field.coordinates;
  const bool swaps = !coordinates.mirrored.empty() && motion.map().determinant() < 0;
  Array out = swaps ? SwapSides(keypoints, coordinates.mirrored) : CopyOf(keypoints);
  const auto units = [&](const Box& image) {
    return coordinates.normalized == true ? Matrix::Stretch(image.right, image.bottom) : Matrix();
  };
  const Matrix to_pixels = units(motion.frames()[0].bounds);
  const Matrix from_pixels = motion.map().Then(units(CanvasOf(motion)).Inverse());
  const std::vector<std::int64_t> columns = CoordinateColumns(field);
  VisitCoordinates(out, [&]<typename T>(T) {
    for (std::size_t i = 0; i < out.size(); i += out.shape().back()) {
      T* row = &Scalars<T>(out)[i];
      const Point point = to_pixels({row[columns[0]], row[columns[1]]});
      row[columns[0]] = static_cast<T>(from_pixels(point).x);
      row[columns[1]] = static_cast<T>(from_pixels(point).y);
      if (coordinates.visibility && !StaysInView(point, motion)) row[*coordinates.visibility] = 0;
    }
  });
  return out;
}

bool LooksNormalized(const Array& rows, const Field& field) {
  // Tools round, and let a box reach a little beyond its image.
  constexpr double kLargestShare = 1.1;
  const std::vector<std::int64_t> columns = CoordinateColumns(field);
  double largest = 0;
  VisitCoordinates(rows, [&]<typename T>(T) {
    for (std::size_t i = 0; i < rows.size(); i += rows.shape().back()) {
      for (const std::int64_t column : columns)
        largest = std::max<double>(largest, Scalars<T>(rows)[i + column]);
    }
  });
  // Keypoints that nobody marked are all zeros.
  return largest > 0 && largest <= kLargestShare;
}

}  // namespace sureload
