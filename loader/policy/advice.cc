#include "loader/policy/advice.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "loader/log/json_line.h"
#include "loader/policy/vote.h"
#include "loader/spec/validate.h"
#include "values/text.h"

namespace sureload {
namespace {

// The items of a list below the top share one rule, as in "boxes.*".
std::string WithAnyItem(std::string_view field) {
  std::vector<std::string_view> keys = Split(field, '.');
  for (std::size_t i = 1; i < keys.size(); ++i) {
    if (ParseInteger(keys[i])) keys[i] = "*";
  }
  return fmt::format("{}", fmt::join(keys, "."));
}

std::string Setting(const Finding& finding, Syntax syntax) {
  const Reason reason = finding.fault.reason;
  const bool torch = syntax == Syntax::kTorch;
  // JSON's strings are Python's and YAML's too.
  const std::string field = JsonLine(torch ? WithAnyItem(finding.field) : finding.field);
  if (!finding.fault.remedy.empty()) return finding.fault.remedy;
  if (reason == Reason::kNonFinite && !finding.field.empty()) {
    return torch
               ? fmt::format("pass checks={{{}: {{\"finite\": False}}}}", field)
               : fmt::format(
                     "give the field {} `check: {{finite: false}}`{}", field,
                     finding.path.empty() && !finding.files.empty()
                         ? fmt::format(
                               R"(, or for a key of `map`, pass outputs={{{}: {{"check": {{"finite": False}}}}}})",
                               field)
                         : "");
  }
  // Such a message compares the sample with others, which no rule can make it fit.
  if (finding.fault.message.find(" other") != std::string::npos &&
      (reason == Reason::kShape || reason == Reason::kDtype)) {
    return torch ? "pass collate_fn=list, or a function that batches them"
                 : fmt::format("give the field {} `collate: list`", field);
  }
  // A rule that keeps them would also let in all later damage.
  if (reason == Reason::kChecksum) return "run `sureload index --update`";
  // Little is left to deliver of a damaged file, and a Dataset that raises gives nothing.
  const bool remains =
      !finding.field.empty() || reason == Reason::kSuspect || reason == Reason::kEmpty;
  if (!CanApply(Action::kKeep, reason) || !remains || reason == Reason::kTruncated ||
      reason == Reason::kCorrupt)
    return "";
  const bool one_field = !finding.field.empty() && field == JsonLine(finding.field);
  const std::string rule = fmt::format(R"({{{}"reason": "{}", "action": "keep"}})",
                                       one_field ? "\"field\": " + field + ", " : "", Name(reason));
  return torch ? fmt::format("pass policy={{\"rules\": [{}]}}", rule)
               : fmt::format("add the rule {} to policy.rules", rule);
}

}  // namespace

std::string HowToAllow(const std::vector<Finding>& rejections, Syntax syntax) {
  std::map<std::string, std::int64_t> settings;
  for (const Finding& rejection : rejections) ++settings[Setting(rejection, syntax)];
  for (const auto& [setting, count] : settings) {
    if (!setting.empty() && HasQuorum(count, std::ssize(rejections)))
      return "\nIf such samples are valid, " + setting;
  }
  return "";
}

}  // namespace sureload
