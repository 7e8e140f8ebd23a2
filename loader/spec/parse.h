#pragma once

#include <string_view>

#include "sureload/spec.h"

// Parts of a spec on their own, as YAML or JSON. All throw SpecError.

namespace sureload {

/// The whole `spec` of a log's start record.
Spec ParseLoggedSpec(std::string_view text);

/// A `policy` map, or the name of an action, applied on top of `policy`.
void OverridePolicy(std::string_view text, Policy& policy);
/// An `io` map.
Io ParseIo(std::string_view text);
/// A `check` map. `name` is its key in errors.
Check ParseCheck(std::string_view text, std::string_view name);

/// The rules for what `map=` returns, by name.
std::vector<Field> ParseOutputs(std::string_view text, const Spec& spec);
/// One that they leave out is batched as the spec's field of its name is.
Field UndeclaredOutput(const std::string& name, const Spec& spec);

}  // namespace sureload
