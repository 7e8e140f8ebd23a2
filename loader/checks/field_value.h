#pragma once

#include <cstddef>
#include <vector>

#include "sureload/array.h"

namespace sureload {

/// One field of one sample. A field of several files stays in parts, so that joining them and
/// batching them is one copy.
struct FieldValue {
  DType dtype = DType::kBytes;
  Shape shape;
  /// Their bytes, end to end, are the field's.
  std::vector<Array> parts;

  /// Parts that are already in their place are left alone. Returns the end of what it wrote.
  std::byte* CopyTo(std::byte* out) const;
  /// Copies only if there are several parts.
  [[nodiscard]] Array Whole() const;
};

}  // namespace sureload
