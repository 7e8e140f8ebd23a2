// Stands in for the readers of the libraries that the build did not find.

#include "codecs/libraries/readers.h"

namespace sureload {

#ifndef SURELOAD_HAS_AVIF
Result<AvifImage> ReadAvif(Bytes, bool, const Limits&) { BuiltWithout(kAvifLibrary); }
#endif
#ifndef SURELOAD_HAS_GIF
Result<GifFrame> ReadGif(Bytes, const Limits&) { BuiltWithout(kGifLibrary); }
#endif
#ifndef SURELOAD_HAS_HDF5
Decoded ReadHdf5(Bytes, std::uint64_t, const DecodeRequest&) { BuiltWithout(kHdf5Library); }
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
