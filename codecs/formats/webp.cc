#include <algorithm>

#include "codecs/byte_view.h"
#include "codecs/exif.h"
#include "codecs/opencv_image.h"
#include "codecs/pixels.h"
#include "codecs/registry.h"
#include "codecs/wrong_file.h"

namespace sureload {
namespace {

bool IsWebp(Bytes start) {
  const ByteView view{start};
  return view.Holds(0, "RIFF") && view.Holds(8, "WEBP");
}

Result<ImageHeader> ReadWebp(Bytes bytes) {
  const ByteView view{bytes};
  const std::uint64_t wanted = std::max<std::int64_t>(view.U32(4) + 8, 26);
  if (bytes.size() < wanted) return EndsEarly("WebP", bytes.size(), wanted);
  const std::string_view chunk = AsText(bytes).substr(12, 4);
  if (chunk == "VP8X") return ImageHeader{view.U24(27) + 1, view.U24(24) + 1};
  if (chunk == "VP8L") {
    return ImageHeader{((view.U32(21) >> 14) & 0x3fff) + 1, (view.U32(21) & 0x3fff) + 1};
  }
  return ImageHeader{view.U16(28) & 0x3fff, view.U16(26) & 0x3fff};
}

Bytes FindWebpExif(Bytes file) {
  const ByteView view{file};
  for (std::uint64_t at = 12; view.Has(at, 8); at += 8 + (view.U32(at + 4) + 1) / 2 * 2) {
    if (view.Holds(at, "EXIF")) return file.subspan(at + (view.Holds(at + 8, kExifMark) ? 14 : 8));
  }
  return {};
}

Decoded DecodeWebp(FileBytes& file, const DecodeRequest& request) {
  const Array whole = file.Whole();
  return AsAskedFor(DecodeWithOpenCv(kWebpCodec, whole.bytes(), request.limits), kWebpCodec,
                    whole.bytes(), request.field());
}

Examination ExamineWebp(Bytes file, bool /*named*/) { return Examination::Of(ReadWebp(file)); }

}  // namespace

constexpr FileCodec kWebpCodec = {
    .name = "WebP",
    .matches = IsWebp,
    .endings = "webp",
    .options = "color exif",
    .image = ImageCodec{.read_header = ReadWebp, .find_exif = FindWebpExif},
    .decode = DecodeWebp,
    .examine = ExamineWebp,
};

}  // namespace sureload
