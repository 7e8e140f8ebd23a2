#include "loader/transforms/rows.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "loader/transforms/step.h"
#include "values/elements.h"
#include "values/text.h"

namespace sureload {

std::vector<std::int64_t> CoordinateColumns(const Field& field) {
  if (!field.coordinates.columns.empty()) return field.coordinates.columns;
  std::size_t count = 2;
  if (field.role == Role::kPoints) count = 3;
  if (field.role == Role::kBoxes) count = 4;
  if (field.role == Role::kBoxes3d) count = 7;
  std::vector<std::int64_t> columns(count);
  std::iota(columns.begin(), columns.end(), 0);
  return columns;
}

Result<Array> AsCoordinates(const Field& field, const Array& array) {
  const std::string_view role = Spell(field.role.value());
  if (IsText(array.dtype()) || IsComplex(array.dtype())) {
    return Fault{Reason::kDtype, fmt::format("is {}, but `role: {}` needs real numbers",
                                             Name(array.dtype()), role)};
  }
  const Shape& shape = array.shape();
  const Coordinates& coordinates = field.coordinates;
  const std::int64_t last =
      std::max(std::ranges::max(CoordinateColumns(field)), coordinates.visibility.value_or(0));
  const bool has_axes = shape.size() == 2 || (field.role == Role::kKeypoints && shape.size() > 2);
  if (shape.empty() || (shape[0] > 0 && (!has_axes || shape.back() <= last)))
    return WrongShape(array, fmt::format("`role: {}` needs rows with a column {}, as in [N, {}]",
                                         role, last, last + 1));
  if (!coordinates.mirrored.empty() && shape[0] > 0 &&
      shape[shape.size() - 2] != std::ssize(coordinates.mirrored))
    return WrongShape(array,
                      fmt::format("`mirrored` is for {} keypoints", coordinates.mirrored.size()));
  if (array.dtype() == DType::kFloat32 || array.dtype() == DType::kFloat64) return array;
  // Columns such as ids must stay exact.
  const Array floats(SizeOf(array.dtype()) > 2 ? DType::kFloat64 : DType::kFloat32, shape);
  VisitScalar(array.dtype(), [&]<typename From>(From) {
    VisitCoordinates(floats, [&]<typename To>(To) {
      std::ranges::transform(Scalars<From>(array), Scalars<To>(floats).begin(),
                             [](From value) { return static_cast<To>(Widen(value)); });
    });
  });
  return floats;
}

std::optional<BadRows> FindBadRows(const Array& array,
                                   const std::function<const char*(std::int64_t row)>& flaw) {
  const std::int64_t count = array.shape()[0];
  RowList others;
  std::optional<std::int64_t> first;
  for (std::int64_t row = 0; row < count; ++row) {
    if (flaw(row) == nullptr) {
      others.push_back(row);
    } else if (!first) {
      first = row;
    }
  }
  if (!first) return std::nullopt;
  const std::string found = VisitCoordinates(array, [&]<typename T>(T) {
    const std::int64_t width = array.shape()[1];
    return fmt::format("[{:g}]", fmt::join(Scalars<T>(array).subspan(
                                               *first * width, std::min<std::int64_t>(width, 12)),
                                           ", "));
  });
  std::string message = fmt::format("has a box {} in row {}: {}", flaw(*first), *first, found);
  if (const std::int64_t more = count - std::ssize(others) - 1; more > 0)
    message += fmt::format(", and {}", Count(more, "more bad row"));
  return BadRows{{Reason::kRange, message, "a box with a size, in its image", found, first},
                 std::move(others)};
}

}  // namespace sureload
