#pragma once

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

}  // namespace sureload
