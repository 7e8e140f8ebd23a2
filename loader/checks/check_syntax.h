#pragma once

#include "loader/syntax/mistake.h"
#include "loader/syntax/spec_values.h"

// A field's `check` in a spec. Reading and validating throw SpecError.

namespace sureload {

Check ReadCheck(const Node& node);
void Validate(const Check& check, const Scope& scope);
SpecJson Describe(const Check& check);

}  // namespace sureload
