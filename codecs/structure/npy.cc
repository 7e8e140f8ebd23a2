#include "codecs/npy.h"

#include "codecs/structure/formats.h"

namespace sureload {

bool ProbeNpy(Probe& file, bool /*named*/) {
  constexpr std::uint64_t kLongestHeader = 1 << 20;
  if (!file.Holds(0, "\x93NUMPY")) return false;
  const int width = file.Number(6, 1) == 1 ? 2 : 4;
  const std::uint64_t start = 8 + width;
  const std::uint64_t length = file.Number(8, width);
  if (file.Require(start, length) && length <= kLongestHeader)
    file.Require(start + length, NpyDataSize(file.Peek(start, length)).value_or(0));
  return true;
}

}  // namespace sureload
