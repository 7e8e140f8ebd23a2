#include "os/console.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <array>

namespace sureload {
namespace {

volatile std::sig_atomic_t received_signal = 0;

}  // namespace

std::string HostName() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

bool StderrIsTerminal() { return isatty(STDERR_FILENO) != 0; }

std::optional<std::size_t> TerminalWidth() {
  winsize size{};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col == 0) return std::nullopt;
  return size.ws_col;
}

StopRequest::StopRequest() {
  received_signal = 0;
  struct sigaction action{};
  action.sa_handler = [](int signal) { received_signal = signal; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  sigaction(SIGINT, &action, &interrupt_);
  sigaction(SIGTERM, &action, &terminate_);
}

StopRequest::~StopRequest() {
  sigaction(SIGINT, &interrupt_, nullptr);
  sigaction(SIGTERM, &terminate_, nullptr);
}

bool StopRequest::requested() { return received_signal != 0; }
int StopRequest::exit_status() { return 128 + received_signal; }

}  // namespace sureload
