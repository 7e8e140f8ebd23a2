#include "codecs/foreign_formats.h"

#include <algorithm>
#include <array>

#include "codecs/byte_view.h"

namespace sureload {
namespace {

using namespace std::string_view_literals;

struct ForeignFormat {
  std::string_view name;
  std::string_view signature;
  int offset = 0;
};

// The first that fits names the file.
constexpr auto kForeignFormats = std::to_array<ForeignFormat>({
    {"a HEIC image", "ftyphei", 4},
    {"a HEIC image", "ftyphev", 4},
    {"a HEIC image", "ftypmif1", 4},
    {"a HEIC image", "ftypmsf1", 4},
    {"an MP4 file", "ftyp", 4},
    {"an MP4 file", "moov", 4},
    {"an MP4 file", "mdat", 4},
    {"an MP4 file", "wide", 4},
    {"a Matroska or WebM video", "\x1a\x45\xdf\xa3"},
    {"an AVI video", "AVI LIST", 8},
    {"an AIFF sound", "AIFF", 8},
    {"an AIFF sound", "AIFC", 8},
    {"a NIST SPHERE sound", "NIST_1A\n"},
    {"an MP3 or other sound with an ID3 tag", "ID3"},
    {"an MP3 sound", "\xff\xfb"},
    {"an MP3 sound", "\xff\xf3"},
    {"an MP3 sound", "\xff\xe3"},
    {"a Parquet file", "PAR1"},
    {"an Arrow file", "ARROW1"},
    {"a JPEG XL image", "\0\0\0\x0cJXL "sv},
    {"a JPEG XL image", "\xff\x0a"},
    {"a Radiance HDR image", "#?RADIANCE"},
    {"a Radiance HDR image", "#?RGBE"},
    {"a PAM image", "P7\n"},
    {"a Photoshop image", "8BPS"},
    {"a QOI image", "qoif"},
    {"a DDS image", "DDS |"},
    {"a FITS file", "SIMPLE  ="},
    {"an NRRD volume", "NRRD000"},
    {"a MetaImage volume", "ObjectType = "},
    {"the header of a NIfTI pair", "ni1\0"sv, 344},
    {"a NetCDF 3 file", "CDF\1"},
    {"a NetCDF 3 file", "CDF\2"},
    {"an HDF4 file", "\x0e\x03\x13\x01"},
    {"a MATLAB 5 file", "MATLAB 5.0"},
    {"an E57 point cloud", "ASTM-E57"},
    {"a glTF model", "glTF"},
    {"a PDF document", "%PDF-"},
    {"an SQLite database", "SQLite format 3"},
    {"a WebDataset .ten file", "~TenBin~"},
    {"a PyTorch file (.pt)", "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46"},
    {"a pickle", "\x80\x02"},
    {"a pickle", "\x80\x03"},
    {"a pickle", "\x80\x04\x95"},
    {"a pickle", "\x80\x05\x95"},
    {"a tar archive", "ustar", 257},
    {"bzip2 data", "1AY&SY", 4},
    {"xz data", "\3757zXZ"},
    {"LZ4 data", "\x04\x22\x4d\x18"},
});

}  // namespace

std::string_view NameForeignFormat(Bytes bytes) {
  const auto* found = std::ranges::find_if(kForeignFormats, [&](const ForeignFormat& format) {
    return ByteView{bytes}.Holds(format.offset, format.signature);
  });
  return found == kForeignFormats.end() ? "" : found->name;
}

}  // namespace sureload
