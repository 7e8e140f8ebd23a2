#include <algorithm>

#include "codecs/byte_view.h"
#include "codecs/exif.h"
#include "codecs/libraries/readers.h"
#include "codecs/pixels.h"
#include "codecs/registry.h"
#include "codecs/wrong_file.h"

namespace sureload {
namespace {

bool IsWebp(Bytes start) {
  const ByteView view{start};
  return view.Holds(0, "RIFF") && view.Holds(8, "WEBP");
}

std::optional<Fault> FindWebpCut(Bytes file) {
  const std::uint64_t wanted = std::max<std::int64_t>(ByteView{file}.U32(4) + 8, 26);
  if (file.size() < wanted) return EndsEarly("WebP", file.size(), wanted);
  return std::nullopt;
}

Bytes FindWebpExif(Bytes file) {
  const ByteView view{file};
  for (std::uint64_t at = 12; view.Has(at, 8); at += 8 + (view.U32(at + 4) + 1) / 2 * 2) {
    if (view.Holds(at, "EXIF")) return file.subspan(at + (view.Holds(at + 8, kExifMark) ? 14 : 8));
  }
  return {};
}

int CountWebpFrames(Bytes file) {
  const ByteView view{file};
  int frames = 0;
  for (std::uint64_t at = 12; view.Has(at, 8); at += 8 + (view.U32(at + 4) + 1) / 2 * 2)
    frames += view.Holds(at, "ANMF") ? 1 : 0;
  return frames;
}

Decoded DecodeWebp(FileBytes& file, const DecodeRequest& request) {
  const Array whole = file.Whole();
  if (auto fault = FindWebpCut(whole.bytes())) return Decoded::Only(*fault);
  Decoded decoded = AsAskedFor(ReadWebp(whole.bytes(), request.limits), kWebpCodec, whole.bytes(),
                               request.field());
  if (CountWebpFrames(whole.bytes()) > 1) decoded.DoubtFrames(request.field());
  return decoded;
}

Examination ExamineWebp(Bytes file, bool /*named*/) { return {true, FindWebpCut(file)}; }

}  // namespace

constexpr FileCodec kWebpCodec = {
    .name = "WebP",
    .matches = IsWebp,
    .endings = "webp",
    .options = "color exif",
    .image = ImageCodec{.frames = true, .find_exif = FindWebpExif},
    .decode = DecodeWebp,
    .examine = ExamineWebp,
};

}  // namespace sureload
