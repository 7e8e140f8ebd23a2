#include <array>

#include "loader/checks/check_type.h"

namespace sureload {

std::span<const CheckType* const> AllChecks() {
  static constexpr std::array kChecks = {
#define SURELOAD_CHECK(check) &(check),
#include "loader/checks/registry.def"
#undef SURELOAD_CHECK
  };
  return kChecks;
}

}  // namespace sureload
