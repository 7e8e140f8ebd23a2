#include "codecs/libraries/readers.h"
#include "codecs/registry.h"
#include "codecs/structure.h"

namespace sureload {
namespace {

// A user block of 512 bytes, or a larger power of two, may come first. MATLAB writes one.
std::optional<std::uint64_t> FindSuperblock(Probe& file, bool may_follow) {
  std::uint64_t at = 0;
  while (!file.Holds(at, "\x89HDF\r\n\x1a\n")) {
    at = at == 0 ? 512 : 2 * at;
    if (!may_follow || at >= file.size()) return std::nullopt;
  }
  return at;
}

// The first member of a tar archive starts where a superblock may.
bool IsHdf5(Bytes start) {
  Probe file(start);
  return FindSuperblock(file, !file.Holds(257, "ustar")).has_value();
}

// The superblock holds the address of the file's end.
bool ProbeHdf5(Probe& file, bool named) {
  const auto superblock = FindSuperblock(file, named || file.Holds(0, "MATLAB 7.3"));
  if (!superblock) return false;
  const std::uint64_t at = *superblock;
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

Decoded DecodeHdf5(FileBytes& file, const DecodeRequest& request) {
  const Array whole = file.Whole();
  if (auto fault = FindBrokenStructure(kHdf5Codec, whole.bytes())) return Decoded::Only(*fault);
  Probe probe(whole.bytes());
  return ReadHdf5(whole.bytes(), FindSuperblock(probe, true).value(), request);
}

}  // namespace

constexpr FileCodec kHdf5Codec = {
    .name = "HDF5",
    .matches = IsHdf5,
    .endings = "h5 hdf5 he5 h5ad",
    .options = "key",
    .loose = true,
    .container = true,
    .decode = DecodeHdf5,
    .probe = ProbeHdf5,
    // Some filters of libhdf5 may crash on damage, which a guarded Dataset's reader has just
    // survived.
    .examine_suspect = [](Bytes) { return Examination{}; },
};

}  // namespace sureload
