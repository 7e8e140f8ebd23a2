#include "loader/policy/decide.h"

#include <algorithm>

#include "loader/spec/validate.h"

namespace sureload {

Decision Decide(const Policy& policy, std::string_view field, Reason reason, Remedies remedies) {
  for (const Rule& rule : policy.rules) {
    if (!rule.field.empty() && rule.field != field) continue;
    if (!rule.reasons.empty() && std::ranges::count(rule.reasons, reason) == 0) continue;
    const bool possible = (rule.action != Action::kKeep || remedies.keep) &&
                          (rule.action != Action::kDropRows || remedies.drop_rows) &&
                          (rule.action != Action::kFill || remedies.fill);
    if (possible && CanApply(rule.action, reason)) return {rule.action, rule.value.value_or(0)};
  }
  return {OnBad(policy)};
}

void PutDecidingFirst(std::vector<Finding>& rejections) {
  const auto fatal = std::ranges::find(rejections, Action::kFail, &Finding::action);
  if (fatal != rejections.end()) std::rotate(rejections.begin(), fatal, fatal + 1);
}

}  // namespace sureload
