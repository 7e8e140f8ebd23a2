#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "sureload/spec.h"
#include "values/elements.h"

// What the roles that are tables of coordinates share.

namespace sureload {

/// The field's `coordinates.columns`, or those that its role has by default.
std::vector<std::int64_t> CoordinateColumns(const Field& field);

/// The array as float32 or float64, or a fault if it lacks the axes or the columns of its role.
Result<Array> AsCoordinates(const Field& field, const Array& array);

/// Calls `visit` with a value of the type of such an array's scalars.
template <typename Visitor>
decltype(auto) VisitCoordinates(const Array& array, Visitor&& visit) {
  return array.dtype() == DType::kFloat64 ? visit(0.0) : visit(0.0F);
}

/// The rows that a role refuses.
struct BadRows {
  Fault fault;
  RowList others;
};

/// `flaw` says what is wrong with a row, or gives null.
std::optional<BadRows> FindBadRows(const Array& array,
                                   const std::function<const char*(std::int64_t row)>& flaw);

struct MovedRows {
  Array array;
  /// Which of the earlier rows these are; unset for all of them, in order.
  std::optional<RowList> rows;
};

}  // namespace sureload
