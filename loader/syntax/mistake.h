#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "sureload/spec.h"

namespace sureload {

/// Throws SpecError: "file:line: key: cause", with the line of `key` or of its nearest parent.
[[noreturn]] void FailAt(const Origin& origin, const std::string& key, std::string_view cause);

/// Requirements on the keys below one prefix.
struct Scope {
  const Origin& origin;
  std::string prefix;

  void Require(bool holds, std::string_view key, std::string_view cause) const;
};

/// A doubt that the user must settle before a model is trained. The cause says how.
struct Refusal {
  std::string key;
  std::string cause;

  void Transfer(auto& snapshot) { snapshot(key, cause); }
};

/// A line for each, as FailAt would give it.
std::string Describe(const Origin& origin, std::span<const Refusal> refusals);

/// Throws one SpecError for all of them, if there are any.
void Refuse(const Origin& origin, std::span<const Refusal> refusals);

/// Calls `validate` for each field, and throws one SpecError for all that it throws.
void ValidateEachField(const Spec& spec,
                       const std::function<void(const Field&, const Scope&)>& validate);

}  // namespace sureload
