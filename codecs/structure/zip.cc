#include "codecs/structure/formats.h"

namespace sureload {
namespace {

// Whether the record at `end` closes this file, and not a zip file that is stored within it.
bool EndsTheDirectory(Probe& file, std::uint64_t end) {
  std::uint64_t size = file.Number(end + 12, 4);
  std::uint64_t start = file.Number(end + 16, 4);
  if (end >= 20 && file.Holds(end - 20, "PK\6\7")) {
    const std::uint64_t wide = file.Number(end - 12, 8);
    if (wide > end || end - wide < 76 || !file.Holds(wide, "PK\6\6")) return false;
    size = file.Number(wide + 40, 8);
    start = file.Number(wide + 48, 8);
    end = wide;
  }
  // Some writers let the place wrap around at 4 GiB.
  return size <= end && static_cast<std::uint32_t>(end - size - start) == 0 &&
         (size == 0 || file.Holds(end - size, "PK\1\2"));
}

}  // namespace

// The directory comes last, and ends with a record that a comment of up to 64 KiB may follow.
bool ProbeZip(Probe& file, bool /*named*/) {
  constexpr std::uint64_t kRecord = 22;
  if (!file.Holds(0, "PK\3\4") && !file.Holds(0, "PK\5\6")) return false;
  if (!file.Require(0, kRecord)) return true;
  const std::uint64_t last = file.size() - kRecord;
  if (file.Holds(last, "PK\5\6") && EndsTheDirectory(file, last)) return true;
  const std::uint64_t first = last - std::min<std::uint64_t>(last, 0xffff);
  const std::string tail(file.Peek(first, last + 4 - first));
  for (std::size_t at = tail.find("PK\5\6"); at != std::string::npos;
       at = tail.find("PK\5\6", at + 1)) {
    if (EndsTheDirectory(file, first + at)) return true;
  }
  file.Lacks("its directory does");
  return true;
}

}  // namespace sureload
