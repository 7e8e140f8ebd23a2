#include "codecs/libraries/hdf5_library.h"

#include <liblzf/lzf.h>

#include <string>

namespace sureload {
namespace {

// h5py's own filter, for where it is paired with one that only libhdf5 can undo. Its third setting
// is the size of a chunk, to which others may add a little.
std::size_t UndoLzf(unsigned flags, std::size_t count, const unsigned* settings, std::size_t size,
                    std::size_t* room, void** buffer) {
  constexpr unsigned kMargin = 1024;
  if ((flags & H5Z_FLAG_REVERSE) == 0 || count < 3 || size == 0) return 0;
  const unsigned most = settings[2] + kMargin;
  void* plain = Hdf5().H5allocate_memory(most, false);
  if (plain == nullptr) return 0;
  const unsigned made = lzf_decompress(*buffer, size, plain, most);
  if (made > 0) {
    std::swap(plain, *buffer);
    *room = most;
  }
  Hdf5().H5free_memory(plain);
  return made;
}

}  // namespace

LibHdf5::LibHdf5() {
  // Decoding threads may still be at work when the process exits.
  H5dont_atexit();
  H5open();
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  constexpr H5Z_class2_t kLzf = {.version = H5Z_CLASS_T_VERS,
                                 .id = 32000,
                                 .decoder_present = 1,
                                 .name = "lzf",
                                 .filter = UndoLzf};
  if (H5Zfilter_avail(kLzf.id) <= 0) H5Zregister(&kLzf);
}

Fault LastHdf5Fault() {
  std::string cause;
  const auto keep_innermost = [](unsigned depth, const H5E_error2_t* error, void* to) noexcept {
    if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(to) = error->desc;
    return herr_t{0};
  };
  Hdf5().H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_innermost, &cause);
  if (cause.find("version") != std::string::npos) {
    return {
        Reason::kUnsupported,
        "HDF5 is newer than this libhdf5, or damaged: " + cause +
            R"x(; build with a newer libhdf5, or write it with libver=("v110", "v110") in h5py)x"};
  }
  return {Reason::kCorrupt, "HDF5 is damaged: " + cause};
}

}  // namespace sureload
