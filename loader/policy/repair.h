#pragma once

#include <string_view>
#include <vector>

#include "loader/policy/decide.h"
#include "values/elements.h"

namespace sureload {

/// What may be done to an array.
struct Repairable {
  bool values = true;
  bool rows = true;
  /// An array with no row left is still valid.
  bool to_nothing = true;
};

/// A fault, and what the policy said to it.
struct Ruling {
  Fault fault;
  Decision decision;
};

struct Repair {
  /// In the order in which they were made.
  std::vector<Ruling> rulings;
  /// Set if the array was changed. The original is left alone.
  std::optional<Array> mended;
  /// Set if rows were dropped: those of the original that are left.
  std::optional<RowList> rows;
};

/// Checks an array's values and puts each fault to the policy. After a repair it checks again.
Repair CheckAndRepair(const Policy& policy, std::string_view field, const Check& check,
                      const Array& array, Repairable repairable);

}  // namespace sureload
