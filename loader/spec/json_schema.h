#pragma once

#include <string>

namespace sureload {

/// The text of docs/spec.schema.json, with the steps, checks and words that the parser knows.
std::string SpecSchema();

}  // namespace sureload
