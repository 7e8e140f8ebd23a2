#include "loader/transforms/scene.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "values/elements.h"

namespace sureload {
namespace {

void ChooseAtRandom(Scene::AtRandom how, RowList& rows) {
  const std::int64_t given = std::ssize(rows);
  const std::int64_t count = how.count.value_or(given);
  while (std::ssize(rows) < count) rows.push_back(rows[how.random.Below(given)]);
  for (std::int64_t i = 0; i < count; ++i)
    std::swap(rows[i], rows[i + how.random.Below(std::ssize(rows) - i)]);
  rows.resize(count);
}

template <typename T>
void MovePair(const Matrix& plane, T& x, T& y) {
  const Point moved = plane({x, y});
  x = static_cast<T>(moved.x);
  y = static_cast<T>(moved.y);
}

}  // namespace

Result<RowList> Scene::ChooseRows(const Array& array, const Field& field) const {
  RowList rows(array.shape()[0]);
  std::iota(rows.begin(), rows.end(), 0);
  const std::vector<std::int64_t> columns = CoordinateColumns(field);
  for (const Choice& choice : choices_) {
    if (const auto* range = std::get_if<Within>(&choice.how)) {
      VisitCoordinates(array, [&]<typename T>(T) {
        const T* values = Scalars<T>(array).data();
        const std::int64_t width = array.shape().back();
        std::erase_if(rows, [&](std::int64_t index) {
          const T* row = values + index * width;
          const auto [x, y] = choice.map.plane({row[columns[0]], row[columns[1]]});
          const std::array place = {x, y, row[columns[2]] * choice.map.scale};
          bool inside = true;
          for (int i = 0; i < 3; ++i)
            inside &= place[i] >= range->low[i] && place[i] <= range->high[i];
          return !inside;
        });
      });
    } else if (field.role == Role::kPoints) {
      const auto& how = std::get<AtRandom>(choice.how);
      if (how.count && rows.empty())
        return Fault{Reason::kEmpty, "has no point left for sample_points to take"};
      ChooseAtRandom(how, rows);
    }
  }
  return rows;
}

Result<MovedRows> Scene::Apply(const Array& array, const Field& field) const {
  MovedRows moved;
  if (!choices_.empty()) {
    Result<RowList> rows = ChooseRows(array, field);
    if (!rows.ok()) return rows.fault();
    moved.rows = std::move(rows.value());
  }
  moved.array = moved.rows ? TakeRows(array, *moved.rows) : CopyOf(array);
  if (map_.plane == Matrix() && field.role == Role::kPoints) return moved;
  const std::vector<std::int64_t> columns = CoordinateColumns(field);
  VisitCoordinates(array, [&]<typename T>(T) {
    const std::span<T> values = Scalars<T>(moved.array);
    for (std::size_t i = 0, width = array.shape().back(); i < values.size(); i += width) {
      const auto at = [&](std::size_t column) -> T& { return values[i + columns[column]]; };
      MovePair(map_.plane, at(0), at(1));
      at(2) *= static_cast<T>(map_.scale);
      if (field.role == Role::kPoints) continue;
      for (std::size_t side = 3; side < 6; ++side) at(side) *= static_cast<T>(map_.scale);
      const Point ahead = map_.plane({std::cos(at(6)), std::sin(at(6))});
      at(6) = static_cast<T>(std::atan2(ahead.y, ahead.x));
      if (columns.size() == 9) MovePair(map_.plane, at(7), at(8));
    }
  });
  return moved;
}

std::vector<double> Scene::AsMatrix() const {
  const Matrix& plane = map_.plane;
  return {plane.xx, plane.xy, 0, 0, plane.yx, plane.yy, 0, 0, 0, 0, map_.scale, 0, 0, 0, 0, 1};
}

std::optional<BadRows> FindBadBoxes3d(const Array& boxes, const Field& field) {
  const std::vector<std::int64_t> columns = CoordinateColumns(field);
  return FindBadRows(boxes, [&](std::int64_t row) {
    return VisitCoordinates(boxes, [&]<typename T>(T) {
      const T* box = &Scalars<T>(boxes)[row * boxes.shape()[1]];
      return box[columns[3]] <= 0 || box[columns[4]] <= 0 || box[columns[5]] <= 0 ? "of no size"
                                                                                  : nullptr;
    });
  });
}

}  // namespace sureload
