#include "codecs/formats/avif.h"

#include "codecs/byte_view.h"
#include "codecs/formats/mp4.h"
#include "codecs/registry.h"
#include "codecs/structure.h"
#include "values/elements.h"

#include <algorithm>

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

// libavif before 1.0 fails on a track of sound or text, so it gets a copy with those marked as
// free.
Array WithOnlyPictureTracks(const Array& stored) {
  Probe file(stored.bytes());
  file.set_big_endian(true);
  Array pictures = stored;
  ByteRange rest = FindBox(file, {0, file.size()}, "moov").value_or(ByteRange{});
  while (const auto track = FindBox(file, rest, "trak")) {
    rest = {track->end(), rest.end() - track->end()};
    const auto handler = FindBox(file, FindBox(file, *track, "mdia").value_or(ByteRange{}), "hdlr");
    if (!handler || ListsWord("pict vide auxv", file.Peek(handler->offset + 8, 4))) continue;
    if (pictures.bytes().data() == stored.bytes().data()) pictures = CopyOf(stored);
    std::ranges::copy(std::as_bytes(std::span("free").first(4)),
                      &pictures.bytes()[track->offset - 4]);
  }
  return pictures;
}

Decoded DecodeAvif(FileBytes& file, const DecodeRequest& request) {
  const Result<AvifImage> read = ReadAvifFile(file.Whole(), false, request.limits);
  if (!read.ok()) return Decoded::Only(read.fault());
  const auto& [stored, bits, orientation, animated, exif_orientation] = read.value();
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

Result<AvifImage> ReadAvifFile(const Array& file, bool with_exif, const Limits& limits) {
  if (auto fault = FindBrokenStructure(kAvifCodec, file.bytes())) return *fault;
  return ReadAvif(WithOnlyPictureTracks(file).bytes(), with_exif, limits);
}

}  // namespace sureload
