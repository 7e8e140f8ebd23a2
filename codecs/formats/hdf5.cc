#include "codecs/registry.h"

namespace sureload {
namespace {

// The superblock holds the address of the file's end.
bool ProbeHdf5(Probe& file, bool named) {
  constexpr std::string_view kSignature = "\x89HDF\r\n\x1a\n";
  // A user block of 512 bytes, or a larger power of two, may come first. MATLAB writes one.
  const bool may_follow = named || file.Holds(0, "MATLAB 7.3");
  std::uint64_t at = 0;
  while (!file.Holds(at, kSignature)) {
    at = at == 0 ? 512 : 2 * at;
    if (!may_follow || at >= file.size()) return false;
  }
  const std::uint64_t version = file.Number(at + 8, 1);
  const auto width = static_cast<int>(file.Number(at + (version < 2 ? 13 : 9), 1));
  if (version > 3 || width < 2 || width > 8) return true;
  const std::uint64_t addresses = at + (version < 2 ? 24 + 4 * version : 12);
  const auto address = [&](std::uint64_t index) {
    return file.Number(addresses + index * width, width);
  };
  const std::uint64_t undefined = ~std::uint64_t{0} >> (64 - 8 * width);
  const std::uint64_t base = address(0);
  const std::uint64_t end = address(2);
  // Where a driver spreads the data over several files, the end is that of them all.
  const std::string_view driver = file.Peek(SaturatedSum(at, address(version < 2 ? 3 : 1)), 512);
  const bool spread = driver.find("NCSAfami") != std::string_view::npos ||
                      driver.find("NCSAmult") != std::string_view::npos;
  // A writer that lets others read meanwhile may be ahead of the file's size.
  const bool growing = version == 3 && (file.Number(at + 11, 1) & 4) != 0;
  if (!spread && !growing && end != undefined && end >= base) file.Require(at, end - base);
  return true;
}

}  // namespace

constexpr FileCodec kHdf5Codec = {
    .name = "HDF5", .endings = "h5 hdf5 he5 h5ad", .probe = ProbeHdf5};

}  // namespace sureload
