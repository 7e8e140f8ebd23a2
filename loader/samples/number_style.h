#pragma once

#include <string>

#include "loader/samples/table.h"

namespace sureload {

/// How a column of a table writes its numbers: 1,234.5 or 1.234,5.
struct NumberStyle {
  bool decimal_comma = false;
  /// Whether a cell such as "3,10" may be a number at all.
  bool stray_commas = true;
  /// Whether "1 200" is a number.
  bool spaced_thousands = false;

  /// Whether the column has cells such as "3,10" that are lists of whole numbers rather than
  /// fractions. Throws SpecError if they could be either.
  static bool HoldsLists(const Table& table, int column);

  /// False if the column has cells such as "1 20", beside which "1 200" is a list too.
  static bool SpacesThousands(const Table& table, int column);

  /// Goes by the cells that can be read in one way only. Throws SpecError if there are none such
  /// and a cell like "1,234" depends on it, or if they disagree and one does.
  static NumberStyle Of(const Table& table, int column);

  /// The number with a decimal point and no grouping; other text as it is.
  [[nodiscard]] std::string Plain(const std::string& text) const;
};

}  // namespace sureload
