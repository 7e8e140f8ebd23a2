#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "os/console.h"

namespace sureload {

/// A line on stderr with the count, rate and time left. Draws only on a terminal.
class ProgressBar {
 public:
  ProgressBar(std::int64_t total, std::string unit);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { Clear(); }

  void Update(std::int64_t done, std::int64_t faults);
  /// Call it before printing anything else.
  void Clear();
  [[nodiscard]] double seconds() const;

 private:
  std::int64_t total_;
  std::string unit_;
  bool enabled_;
  bool drawn_ = false;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  double last_draw_ = -1;
};

/// A line on stdout, at once. Throws OutageError if it cannot be written.
void PrintLine(std::string_view line);
/// "sureload: message" on stderr, with no control characters.
void PrintNote(std::string_view message);

/// As in "0:07" and "1:02:07".
std::string ClockTime(double seconds);

}  // namespace sureload
