#include "loader/transforms/step.h"

#include <fmt/core.h>

#include <array>

#include "values/elements.h"

namespace sureload {

std::span<const StepType* const> AllSteps() {
  static constexpr std::array kSteps = {
#define SURELOAD_STEP(step) &(step),
#include "loader/transforms/registry.def"
#undef SURELOAD_STEP
  };
  return kSteps;
}

Fault WrongShape(const Array& array, const std::string& need) {
  return {Reason::kShape, fmt::format("has the shape {}, but {}", ToString(array.shape()), need),
          need, ToString(array.shape())};
}

}  // namespace sureload
