#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sureload/spec.h"

namespace sureload {

/// Throws SpecError for a spec that cannot work, whether it came from YAML or from C++.
void Validate(const Spec& spec);
void Validate(const Policy& policy, const Origin& origin);
void Validate(const Io& io, const Origin& origin);
void Validate(const Check& check, const Origin& origin, const std::string& key);

/// Throws "file:line: key: cause", with the line of `key` or of its nearest parent.
[[noreturn]] void FailAt(const Origin& origin, const std::string& key, std::string_view cause);

/// The field's path patterns, normalised; none for `value` and `class`.
std::vector<std::string> PathPatterns(const Field& field);

/// Whether the spec's paths name members of shards with {shard} before them.
bool NamesShards(const Spec& spec);

/// Whether `action` can ever be taken on a fault of this reason.
bool CanApply(Action action, Reason reason);

}  // namespace sureload
