#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "codecs/codec.h"
#include "codecs/pixels.h"
#include "codecs/run_plugin.h"

// What the optional libraries do for the codecs. Each function loads its library on first use, or
// throws MissingLibrary. All are thread-safe, and apply the limits before they allocate.

namespace sureload {

inline constexpr LibraryName kAvifLibrary{"avif", "AVIF files need libavif", "libavif-dev"};
inline constexpr LibraryName kGifLibrary{"gif", "GIF files need giflib", "libgif-dev"};
inline constexpr LibraryName kHdf5Library{"hdf5", "HDF5 files need libhdf5", "libhdf5-dev"};
inline constexpr LibraryName kLaszipLibrary{
    "laszip", "LAZ files need LASzip, which Debian 12 lacks and conda-forge has", "liblaszip-dev"};
inline constexpr LibraryName kSndfileLibrary{"sndfile", "sound files need libsndfile",
                                             "libsndfile1-dev"};
inline constexpr LibraryName kTiffLibrary{"tiff", "TIFF files need libtiff", "libtiff-dev"};
inline constexpr LibraryName kWebpLibrary{"webp", "WebP files need libwebp", "libwebp-dev"};

struct AvifImage {
  /// As stored, but for the step from YUV to RGB.
  Array pixels;
  int bits = 8;
  /// The container's turn and mirror, numbered as in EXIF.
  int orientation = 1;
  bool animated = false;
  /// What the EXIF data says, if that was asked for.
  int exif_orientation = 1;
};
Result<AvifImage> ReadAvif(Bytes file, bool with_exif, const Limits& limits);

struct GifFrame {
  Array ids;
  /// Empty if the ids are grays.
  Palette palette;
  /// The part of the canvas that the frame covers.
  Region region;
  /// The id that lets the background through, or -1.
  int transparent = -1;
  std::array<std::uint8_t, 3> background{};
};
/// The first frame, on the whole canvas.
Result<GifFrame> ReadGif(Bytes file, const Limits& limits);

/// RGB or RGBA; of an animation, the first frame.
Result<Array> ReadWebp(Bytes file, const Limits& limits);

/// `superblock` is where the signature stands.
Decoded ReadHdf5(Bytes file, std::uint64_t superblock, const DecodeRequest& request);

/// What a LAS header says of its points.
struct LasRecords {
  int format = 0;
  std::int64_t count = 0;
  std::int64_t size = 0;
  /// Where the compressed points end, if that is known.
  std::optional<std::uint64_t> end;
};
/// The records as an uncompressed file would hold them. The caller has applied the limits.
Result<Array> InflateLaz(Bytes file, const LasRecords& records);

/// The samples, or for `key: rate` their rate. `refusal` is the reason if the file does not open.
Decoded ReadSound(Bytes file, std::string_view format, Reason refusal,
                  const DecodeRequest& request);

/// One page of a TIFF file.
struct TiffPage {
  enum class Meaning : std::uint8_t {
    kGray,
    kInvertedGray,
    kRgb,
    kPalette,
    kHighDynamicRange,
    kOther
  };

  Array pixels;
  Meaning meaning = Meaning::kOther;
  int bits = 8;
  /// The second band is alpha.
  bool alpha = false;
  Palette palette;
  int orientation = 1;
};

/// Not thread-safe. The file's bytes and the limits must outlive it.
class TiffReader {
 public:
  virtual ~TiffReader() = default;

  /// Overviews and masks are no pages.
  [[nodiscard]] virtual std::int64_t pages() const = 0;
  /// ImageJ and tifffile may give only the first of many pages a directory.
  [[nodiscard]] virtual bool hides_pages() const = 0;
  /// With `to_rgb`, CMYK, YCbCr and Lab become RGB. High dynamic range gives no pixels.
  virtual Result<TiffPage> Read(std::int64_t page, bool to_rgb) = 0;
};
Result<std::unique_ptr<TiffReader>> OpenTiff(Bytes file, const Limits& limits);

}  // namespace sureload
