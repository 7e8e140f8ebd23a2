#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "sureload/array.h"

namespace sureload {

struct RawGuess {
  DType dtype = DType::kFloat32;
  /// Unset if no width divides most of the files.
  std::optional<std::int64_t> columns;
  /// The widths that would divide them too.
  std::vector<std::int64_t> others;
};

/// What headerless files hold, if most of them look like floats.
std::optional<RawGuess> GuessRaw(const std::vector<Array>& files);

}  // namespace sureload
