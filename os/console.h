#pragma once

#include <csignal>
#include <cstddef>
#include <optional>
#include <string>

// What a command knows of where it runs.

namespace sureload {

std::string HostName();

bool StderrIsTerminal();
std::optional<std::size_t> TerminalWidth();

/// While it lives, the first SIGINT or SIGTERM only sets a flag. A second one ends the process.
class StopRequest {
 public:
  StopRequest();
  StopRequest(const StopRequest&) = delete;
  StopRequest& operator=(const StopRequest&) = delete;
  ~StopRequest();

  [[nodiscard]] static bool requested();
  /// What a shell reports for a process that the signal ended.
  [[nodiscard]] static int exit_status();

 private:
  struct sigaction interrupt_{};
  struct sigaction terminate_{};
};

}  // namespace sureload
