#pragma once

#include <array>
#include <optional>
#include <variant>
#include <vector>

#include "loader/transforms/matrix.h"
#include "loader/transforms/rows.h"
#include "values/random.h"

namespace sureload {

/// Steps in 3D, composed into one map about the z axis, and a choice of rows. Arrays are as
/// AsCoordinates gives them.
class Scene {
 public:
  /// Keeps the points, and the boxes by their centres, that lie in a range.
  struct Within {
    std::array<double, 3> low{};
    std::array<double, 3> high{};
  };
  /// Keeps `count` points, or all, in random order. Too few are filled up with repeats.
  struct AtRandom {
    Random random;
    std::optional<std::int64_t> count;
  };

  /// `plane` turns or mirrors x and y.
  void Move(const Matrix& plane) { map_.plane = map_.plane.Then(plane); }
  void Scale(double factor) {
    map_ = {map_.plane.Then(Matrix::Stretch(factor, factor)), map_.scale * factor};
  }
  void Pick(const std::variant<Within, AtRandom>& choice) { choices_.push_back({choice, map_}); }

  /// For the roles `points` and `boxes3d`.
  [[nodiscard]] Result<MovedRows> Apply(const Array& array, const Field& field) const;
  /// 4 x 4, row by row.
  [[nodiscard]] std::vector<double> AsMatrix() const;

 private:
  struct Map {
    Matrix plane;
    double scale = 1;
  };
  struct Choice {
    std::variant<Within, AtRandom> how;
    /// As far as the steps before it go.
    Map map;
  };

  [[nodiscard]] Result<RowList> ChooseRows(const Array& array, const Field& field) const;

  Map map_;
  std::vector<Choice> choices_;
};

/// Those of no size.
std::optional<BadRows> FindBadBoxes3d(const Array& boxes, const Field& field);

}  // namespace sureload
