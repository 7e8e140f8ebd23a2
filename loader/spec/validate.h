#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "loader/syntax/mistake.h"
#include "sureload/spec.h"

namespace sureload {

/// Throws SpecError for a spec that cannot work, whether it came from YAML or from C++.
void Validate(const Spec& spec);
void Validate(const Policy& policy, const Origin& origin);
void Validate(const Io& io, const Origin& origin);

/// The field's path patterns, normalised; none for `value` and `class`.
std::vector<std::string> PathPatterns(const Field& field);
/// The names that the field may take in a batch.
std::vector<std::string> EntriesOf(const Field& field);
/// The patterns of `split` and `weights`, by their keys in the spec.
std::map<std::string, std::string> SamplingPatterns(const Spec& spec);

/// Whether the spec's paths name members of shards with {shard} before them.
bool NamesShards(const Spec& spec);

inline Action OnBad(const Policy& policy) { return policy.on_bad.value_or(Action::kReplace); }

/// Whether a rule names that reason for the field, and so settles what is done about it.
bool HasRuleFor(const Policy& policy, std::string_view field, Reason reason);

/// Whether the action leaves the sample out.
inline bool Rejects(Action action) {
  return action == Action::kReplace || action == Action::kSkip || action == Action::kFail;
}

/// Whether `action` can ever be taken on a fault of this reason.
bool CanApply(Action action, Reason reason);

}  // namespace sureload
