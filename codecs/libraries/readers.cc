// Loads the libraries, and stands in for the readers of those that the build did not find.

#include "codecs/libraries/readers.h"

#include <fmt/core.h>

#include "os/optional_library.h"

namespace sureload {
namespace {

[[noreturn, maybe_unused]] void BuiltWithout(const LibraryName& name) {
  throw MissingLibrary(name.need, name.package,
                       "this sureload was built without it, so build it again afterwards");
}

}  // namespace

SharedLibrary LoadLibrary(const LibraryName& name) {
  return {{fmt::format("libsureload_{}.so", name.plugin)}, name.need, name.package};
}

#ifndef SURELOAD_HAS_AVIF
Result<AvifImage> ReadAvif(Bytes, const Limits&) { BuiltWithout(kAvifLibrary); }
#endif
#ifndef SURELOAD_HAS_GIF
Result<GifFrame> ReadGif(Bytes, const Limits&) { BuiltWithout(kGifLibrary); }
#endif
#ifndef SURELOAD_HAS_HDF5
Decoded ReadHdf5(Bytes, const DecodeRequest&) { BuiltWithout(kHdf5Library); }
#endif
#ifndef SURELOAD_HAS_LASZIP
Result<Array> InflateLaz(Bytes, const LasRecords&) { BuiltWithout(kLaszipLibrary); }
#endif
#ifndef SURELOAD_HAS_SNDFILE
Decoded ReadSound(Bytes, std::string_view, Reason, const DecodeRequest&) {
  BuiltWithout(kSndfileLibrary);
}
#endif
#ifndef SURELOAD_HAS_TIFF
Result<std::unique_ptr<TiffReader>> OpenTiff(Bytes, const Limits&) { BuiltWithout(kTiffLibrary); }
#endif
#ifndef SURELOAD_HAS_WEBP
Result<Array> ReadWebp(Bytes, const Limits&) { BuiltWithout(kWebpLibrary); }
#endif

}  // namespace sureload
