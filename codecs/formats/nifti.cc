#include <bit>

#include "codecs/registry.h"

namespace sureload {
namespace {

// A header of 348 bytes, or of 540 in version 2, gives the volume's place, axes and type.
bool ProbeNifti(Probe& file, bool named) {
  using namespace std::string_view_literals;
  const bool big = file.Holds(0, "\0\0\x01\x5c"sv) || file.Holds(0, "\0\0\x02\x1c"sv);
  if (!big && !file.Holds(0, "\x5c\x01\0\0"sv) && !file.Holds(0, "\x1c\x02\0\0"sv)) return false;
  file.set_big_endian(big);
  const std::uint64_t header = file.Number(0, 4);
  const bool second = header == 540;
  // With another magic word, the volume is in a file of its own.
  const bool single = second ? file.Holds(4, "n+2\0"sv) : file.Holds(344, "n+1\0"sv);
  if (!single && (!named || file.size() >= header)) return false;
  if (!file.Require(0, header)) return true;
  const int width = second ? 8 : 2;
  const std::uint64_t axes = second ? 16 : 40;
  const std::uint64_t rank = file.Number(axes, width);
  if (rank > 7) {
    file.Damaged("it claims more than seven axes");
    return true;
  }
  std::uint64_t bits = rank == 0 ? 0 : file.Number(second ? 14 : 72, 2);
  for (std::uint64_t axis = 1; axis <= rank; ++axis) {
    std::uint64_t size = file.Number(axes + axis * width, width);
    // FreeSurfer writes -1 for a first axis that is too long, and keeps its size elsewhere.
    if (!second && axis == 1 && size == 0xffff) size = file.Number(144, 4);
    bits = SaturatedProduct(bits, size);
  }
  std::uint64_t start = file.Number(second ? 168 : 108, second ? 8 : 4);
  if (!second) {
    const auto place = std::bit_cast<float>(static_cast<std::uint32_t>(start));
    start = place > 0 && place < 0x1p40F ? static_cast<std::uint64_t>(place) : 0;
  }
  file.Require(std::max(start, header), bits / 8);
  return true;
}

}  // namespace

constexpr FileCodec kNiftiCodec = {.name = "NIfTI", .endings = "nii", .probe = ProbeNifti};

}  // namespace sureload
