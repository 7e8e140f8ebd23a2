#pragma once

#include <algorithm>
#include <array>

// Geometry in the plane. In an image, pixel (0, 0) covers the square from (0, 0) to (1, 1).

namespace sureload {

struct Point {
  double x = 0;
  double y = 0;
};

struct Box {
  double left = 0;
  double top = 0;
  double right = 0;
  double bottom = 0;

  [[nodiscard]] std::array<Point, 4> corners() const {
    return {{{left, top}, {right, top}, {right, bottom}, {left, bottom}}};
  }
  /// Its sides are negative if they share nothing.
  [[nodiscard]] Box Within(const Box& other) const {
    return {std::max(left, other.left), std::max(top, other.top), std::min(right, other.right),
            std::min(bottom, other.bottom)};
  }
  bool operator==(const Box&) const = default;
};

/// Takes (x, y) to (xx * x + xy * y + dx, yx * x + yy * y + dy).
struct Matrix {
  double xx = 1;
  double xy = 0;
  double dx = 0;
  double yx = 0;
  double yy = 1;
  double dy = 0;

  static Matrix Shift(double x, double y) { return {.dx = x, .dy = y}; }
  static Matrix Stretch(double x, double y) { return {.xx = x, .yy = y}; }

  Point operator()(Point p) const { return {xx * p.x + xy * p.y + dx, yx * p.x + yy * p.y + dy}; }
  /// The box around the image of these points.
  [[nodiscard]] Box Around(const std::array<Point, 4>& points) const {
    const Point first = (*this)(points[0]);
    Box box{first.x, first.y, first.x, first.y};
    for (const Point point : points) {
      const auto [x, y] = (*this)(point);
      box = {std::min(box.left, x), std::min(box.top, y), std::max(box.right, x),
             std::max(box.bottom, y)};
    }
    return box;
  }
  [[nodiscard]] Matrix Then(const Matrix& next) const {
    const Point origin = next({dx, dy});
    return {next.xx * xx + next.xy * yx, next.xx * xy + next.xy * yy, origin.x,
            next.yx * xx + next.yy * yx, next.yx * xy + next.yy * yy, origin.y};
  }
  [[nodiscard]] double determinant() const { return xx * yy - xy * yx; }
  [[nodiscard]] Matrix Inverse() const {
    const double area = determinant();
    return Shift(-dx, -dy).Then({yy / area, -xy / area, 0, -yx / area, xx / area, 0});
  }
  [[nodiscard]] bool aligned() const { return xy == 0 && yx == 0; }
  bool operator==(const Matrix&) const = default;
};

}  // namespace sureload
