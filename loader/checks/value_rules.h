#pragma once

#include <vector>

#include "sureload/spec.h"
#include "values/elements.h"

// The rules about an array's values, and the repairs for them. A column is an index on the last
// axis and a row is one on the first. All are thread-safe and leave their input alone.

namespace sureload {

/// Whether `check` looks at the values of arrays of this type.
bool ChecksValues(const Check& check, DType dtype);

/// Whether such a fault is one of single elements, which the repairs below can mend.
bool IsAboutElements(Reason reason);

/// One fault for each rule that is broken.
std::vector<Fault> CheckValues(const Check& check, const Array& array);

/// The rows that give no fault of `reason`. The array must have an axis.
RowList RowsWithout(const Check& check, const Array& array, Reason reason);

/// The array with `value`, which its type must hold, in place of those that give such a fault.
Array FillValues(const Check& check, const Array& array, Reason reason, double value);

}  // namespace sureload
