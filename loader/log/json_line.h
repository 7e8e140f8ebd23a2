#pragma once

#include <chrono>
#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace sureload {

inline constexpr int kLogVersion = 1;

/// The keys with which every record starts.
nlohmann::ordered_json RecordHeading(std::string_view run, std::string_view event,
                                     std::int64_t rank, std::int64_t epoch);

/// On one line. Bytes that are not UTF-8 become U+FFFD.
std::string JsonLine(const nlohmann::ordered_json& json);

/// JSON with the control characters escaped that it allows raw, and that a terminal would obey.
std::string EscapeControls(std::string json);

/// As in "2026-01-05T10:22:31.120Z". Later times sort after earlier ones.
std::string Timestamp(
    std::chrono::system_clock::time_point time = std::chrono::system_clock::now());

}  // namespace sureload
