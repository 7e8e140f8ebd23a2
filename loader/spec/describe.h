#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "sureload/spec.h"

// A spec written out again, in the form that the parser reads.

namespace sureload {

/// With all defaults filled in. Codecs and checks written in C++ are left out.
nlohmann::ordered_json Describe(const Spec& spec);
nlohmann::ordered_json Describe(const Policy& policy);

/// As in "3", "0..22" and "1..".
std::string ToString(const Span& span);
/// As in "[H, W, 3]".
std::string ToString(const std::vector<Axis>& axes);

}  // namespace sureload
