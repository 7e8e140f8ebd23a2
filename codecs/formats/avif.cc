#include "codecs/byte_view.h"
#include "codecs/formats/mp4.h"
#include "codecs/libraries/readers.h"
#include "codecs/registry.h"
#include "codecs/structure.h"

namespace sureload {
namespace {

bool IsAvif(Bytes start) {
  const ByteView view{start, true};
  if (!view.Holds(4, "ftyp")) return false;
  for (std::int64_t brand = 8; brand < std::min<std::int64_t>(view.U32(0), 256); brand += 4) {
    if (view.Holds(brand, "avif") || view.Holds(brand, "avis")) return true;
  }
  return false;
}

Decoded DecodeAvif(FileBytes& file, const DecodeRequest& request) {
  const Array whole = file.Whole();
  if (auto fault = FindBrokenStructure(kAvifCodec, whole.bytes())) return Decoded::Only(*fault);
  const Result<AvifImage> read = ReadAvif(whole.bytes(), request.limits);
  if (!read.ok()) return Decoded::Only(read.fault());
  const auto& [stored, bits, orientation, animated] = read.value();
  const Field& field = request.field();
  const bool dim = bits > 8 && field.color != Color::kStored;
  const Array pixels = ConvertColor(dim ? Stretch(stored, (1U << bits) - 1) : stored, field.color);
  Decoded decoded = Decoded::Only(Orient(pixels, field.exif == Exif::kApply ? orientation : 1));
  decoded.traits.orientation = orientation;
  if (animated) decoded.DoubtFrames(field);
  return decoded;
}

}  // namespace

constexpr FileCodec kAvifCodec = {
    .name = "AVIF",
    .matches = IsAvif,
    .endings = "avif",
    .options = "color exif",
    .image = ImageCodec{.lossy = true, .frames = true},
    .decode = DecodeAvif,
    .probe = [](Probe& file, bool named) { return file.Matches(IsAvif) && ProbeMp4(file, named); },
};

}  // namespace sureload
