// With LD_PRELOAD, delays every open of a .JPEG file by 20 ms, as a busy network mount would.

#include <sys/syscall.h>
#include <unistd.h>

#include <cstdarg>
#include <string_view>

// <fcntl.h> is left out, as it may define open() inline.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" __attribute__((visibility("default"))) int open(const char* path, int flags, ...) {
  constexpr int kWorkingDirectory = -100;
  va_list rest;
  va_start(rest, flags);
  const int mode = va_arg(rest, int);
  va_end(rest);
  if (std::string_view(path).ends_with(".JPEG")) usleep(20'000);
  return static_cast<int>(syscall(SYS_openat, kWorkingDirectory, path, flags, mode));
}
