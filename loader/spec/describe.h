#pragma once

#include <nlohmann/json_fwd.hpp>

#include "sureload/spec.h"

// A spec written out again, in the form that the parser reads.

namespace sureload {

/// With all defaults filled in. Codecs and checks written in C++ are left out.
nlohmann::ordered_json Describe(const Spec& spec);
nlohmann::ordered_json Describe(const Policy& policy);

}  // namespace sureload
