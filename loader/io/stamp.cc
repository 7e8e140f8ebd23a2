#include "loader/io/stamp.h"

#include <fmt/core.h>

#include <algorithm>

#include "os/file_status.h"
#include "values/hash.h"

namespace sureload {

std::uint64_t StampOf(const FileVersion& file) {
  // A server that gives neither an ETag nor a time leaves only the size, and the space after it.
  if (file.version.empty() || file.version.ends_with(' ') ||
      (file.modified && MayKeepItsTime(*file.modified)))
    return 0;
  const auto ticks = file.modified ? file.modified->time_since_epoch().count() : 0;
  return std::max<std::uint64_t>(Hash(fmt::format("{} {}", file.version, ticks)), 1);
}

bool MayKeepItsTime(std::chrono::system_clock::time_point modified) {
  using std::chrono::seconds;
  const auto time = modified.time_since_epoch();
  const auto age = FileClock() - time;
  // Servers and some file systems keep whole seconds, and the others go by a clock with ticks.
  if ((time % seconds(1)).count() == 0) return std::chrono::abs(age) < seconds(2);
  return age.count() <= 0 && age > -seconds(1);
}

}  // namespace sureload
