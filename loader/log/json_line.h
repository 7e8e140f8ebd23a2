#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace sureload {

inline constexpr int kLogVersion = 1;

/// On one line. Bytes that are not UTF-8 become U+FFFD.
std::string JsonLine(const nlohmann::ordered_json& json);

/// The present time, as in "2026-01-05T10:22:31.120Z".
std::string Timestamp();

}  // namespace sureload
