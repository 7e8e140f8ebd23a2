#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "sureload/spec.h"

// A spec written out again, in the form that the parser reads.

namespace sureload {

/// With all defaults filled in. Codecs and checks written in C++ are left out.
nlohmann::ordered_json Describe(const Spec& spec);
nlohmann::ordered_json Describe(const Policy& policy);

/// Bytes that differ whenever the descriptions do. JSON text would lose what is not UTF-8.
std::string KeyOfDescription(const nlohmann::ordered_json& description);

}  // namespace sureload
