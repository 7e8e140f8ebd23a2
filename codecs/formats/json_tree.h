#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "sureload/fault.h"

// A dataset's JSON as a tree. It takes all that Python's json module writes. Thread-safe.

namespace sureload {

inline constexpr int kMostJsonDepth = 200;

/// Takes each object in the list, or map, that the root has under `list`. A list then lacks it.
using JsonRowTaker = std::function<void(const std::string& list, const nlohmann::json& row)>;

/// NaN and Infinity become numbers. A number beyond float64, or a string with half a surrogate
/// pair, becomes a binary value that holds its source, so it harms only what asks for it. A key
/// with such a half is kept under a name that is not UTF-8.
Result<nlohmann::json> ParseJson(std::string_view text, const JsonRowTaker& take_row = {});

bool IsTooLargeNumber(const nlohmann::json& value);
bool IsBrokenString(const nlohmann::json& value);

/// The text of what ParseJson gave, without spaces.
std::string DumpJson(const nlohmann::json& value);

}  // namespace sureload
