#include "codecs/formats/gif.h"

#include "codecs/libraries/readers.h"
#include "codecs/registry.h"
#include "codecs/structure.h"
#include "values/text.h"

namespace sureload {
namespace {

bool IsGif(Bytes start) {
  return AsText(start).starts_with("GIF87a") || AsText(start).starts_with("GIF89a");
}

bool ProbeGif(Probe& file, bool /*named*/) {
  if (!file.Matches(IsGif)) return false;
  WalkGif(file);
  return true;
}

Decoded DecodeGif(FileBytes& file, const DecodeRequest& request) {
  const Array whole = file.Whole();
  if (auto fault = FindBrokenStructure(kGifCodec, whole.bytes())) return Decoded::Only(*fault);
  const Result<GifFrame> frame = ReadGif(whole.bytes(), request.limits);
  if (!frame.ok()) return Decoded::Only(frame.fault());
  const Array& ids = frame.value().ids;
  const Palette& palette = frame.value().palette;
  const Color color = request.field().color;
  Decoded decoded = Decoded::Only(ConvertColor(
      color == Color::kStored || palette.empty() ? ids : ApplyPalette(ids, palette), color));
  decoded.traits.palette = true;
  if (Probe probe(whole.bytes()); WalkGif(probe).frames > 1) decoded.DoubtFrames(request.field());
  return decoded;
}

}  // namespace

constexpr FileCodec kGifCodec = {
    .name = "GIF",
    .matches = IsGif,
    .endings = "gif",
    .options = "color exif",
    .image = ImageCodec{.frames = true},
    .decode = DecodeGif,
    .probe = ProbeGif,
};

// Frames and extensions end in runs of blocks, each with its size.
GifOutline WalkGif(Probe& file) {
  constexpr std::uint64_t kFrameControl = 0xf9;
  GifOutline outline;
  const auto palette_size = [&](std::uint64_t flags_at) -> std::uint64_t {
    const std::uint64_t flags = file.Number(flags_at, 1);
    return (flags & 0x80) != 0 ? 6U << (flags & 7) : 0;
  };
  std::uint64_t at = 13 + palette_size(10);
  // Some writers leave out the mark that ends the file, so it may end after any frame.
  for (bool after_frame = false; file.whole() && (at < file.size() || !after_frame);) {
    const std::uint64_t kind = file.Number(at, 1);
    if (kind != ',' && kind != '!') break;
    after_frame = kind == ',';
    if (!after_frame && file.Number(at + 1, 1) == kFrameControl)
      outline.ends_transparent = file.Number(at + 3, 1) % 2 == 1;
    outline.frames += after_frame ? 1 : 0;
    at += after_frame ? 11 + palette_size(at + 9) : 2;
    while (const std::uint64_t size = file.Number(at++, 1)) at += size;
  }
  return outline;
}

}  // namespace sureload
