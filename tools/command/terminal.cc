#include "tools/command/terminal.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <system_error>
#include <utility>

#include "sureload/errors.h"
#include "values/text.h"

namespace sureload {

ProgressBar::ProgressBar(std::int64_t total, std::string unit)
    : total_(total), unit_(std::move(unit)), enabled_(StderrIsTerminal()) {}

double ProgressBar::seconds() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

void ProgressBar::Update(std::int64_t done, std::int64_t faults) {
  if (!enabled_ || seconds() - last_draw_ < 0.1) return;
  last_draw_ = seconds();
  constexpr int kWidth = 20;
  const auto filled = static_cast<std::size_t>(
      std::min<std::int64_t>(kWidth, kWidth * done / std::max<std::int64_t>(total_, 1)));
  const double rate = static_cast<double>(done) / std::max(last_draw_, 1e-3);
  std::string line =
      fmt::format("[{:-<{}}] {}/{} {}  {:.0f}/s  {} left  {} bad", std::string(filled, '#'), kWidth,
                  done, total_, unit_, rate,
                  done > 0 ? ClockTime(static_cast<double>(total_ - done) / rate) : "?", faults);
  // A line that wraps could not be drawn over.
  if (const auto width = TerminalWidth()) line = line.substr(0, *width - 1);
  std::fprintf(stderr, "\r%s\x1b[K", line.c_str());
  drawn_ = true;
}

void ProgressBar::Clear() {
  if (std::exchange(drawn_, false)) std::fputs("\r\x1b[K", stderr);
}

void PrintLine(std::string_view line) {
  std::fwrite(line.data(), 1, line.size(), stdout);
  std::fputc('\n', stdout);
  if (std::fflush(stdout) != 0)
    throw OutageError("cannot write the output: " + std::generic_category().message(errno));
}

void PrintNote(std::string_view message) {
  std::fprintf(stderr, "sureload: %s\n", Printable(message).c_str());
}

std::string ClockTime(double seconds) {
  const auto whole = std::llround(seconds);
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

}  // namespace sureload
