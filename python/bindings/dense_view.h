#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "python/bindings/walk.h"

namespace sureload::python {

/// A tensor's or an array's numbers where they lie, in any order.
struct DenseView {
  DType dtype;
  /// Valid while the owner is.
  std::span<const std::byte> bytes;
  /// Equal for two of one library, type and shape.
  std::uint64_t form = 0;
  /// The last axis runs fastest, and so on.
  bool row_major = true;
};

/// Nothing if the numbers are not side by side in this process's memory, or are of no DType.
std::optional<DenseView> ViewTensor(const SampleTypes& types, nb::handle tensor);
std::optional<DenseView> ViewBuffer(nb::handle array);

}  // namespace sureload::python
