#pragma once

#include <string>
#include <vector>

#include "loader/policy/budget.h"

namespace sureload {

/// If nearly all of the rejections share one field and one reason, a line with the very setting
/// that would let such samples through, after a newline. Otherwise "".
std::string HowToAllow(const std::vector<Finding>& rejections, Syntax syntax);

}  // namespace sureload
