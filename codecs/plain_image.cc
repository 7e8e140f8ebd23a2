#include "codecs/plain_image.h"

#include <algorithm>
#include <cmath>

#include "codecs/decode.h"
#include "codecs/formats/avif.h"
#include "codecs/formats/gif.h"
#include "codecs/formats/jpeg2000.h"
#include "codecs/libraries/readers.h"
#include "codecs/registry.h"
#include "values/elements.h"
#include "values/text.h"

namespace sureload {
namespace {

Array FloatsOfHalves(const Array& halves) {
  const Array floats(DType::kFloat32, halves.shape());
  std::ranges::transform(Scalars<Half>(halves), floats.values<float>().begin(), Widen<Half>);
  return floats;
}

// OpenCV shows the background through transparent pixels, and lets the last frame decide on alpha.
Result<PlainImage> ReadPlainGif(Bytes file, const Limits& limits) {
  Probe probe(file);
  const bool alpha = WalkGif(probe).ends_transparent;
  if (auto fault = probe.Verdict("GIF")) return *fault;
  const Result<GifFrame> read = ReadGif(file, limits);
  if (!read.ok()) return read.fault();
  const auto& [ids, palette, region, transparent, background] = read.value();
  const Array colors =
      palette.empty() ? ConvertColor(ids, Color::kRgb) : ApplyPalette(ids, palette);
  const Array image = PickChannels(colors, !alpha ? std::vector{0, 1, 2} : std::vector{0, 1, 2, 0});
  std::uint8_t* to = image.values<std::uint8_t>().data();
  const std::span<std::uint8_t> from = ids.values<std::uint8_t>();
  for (std::int64_t i = 0; i < std::ssize(from); ++i, to += image.shape()[2]) {
    const auto [y, x] = std::div(i, ids.shape()[1]);
    const bool shown = from[i] != transparent && y >= region.top &&
                       y < region.top + region.height && x >= region.left &&
                       x < region.left + region.width;
    if (!shown) std::ranges::copy(background, to);
    if (alpha) to[3] = shown ? 255 : 0;
  }
  return PlainImage{image};
}

Result<PlainImage> ReadPlainJpeg2000(Bytes file, const Limits& limits) {
  const Result<Jpeg2000Image> read = ReadJpeg2000(file, false, limits);
  if (!read.ok()) return read.fault();
  const Jpeg2000Image& image = read.value();
  if (image.cmyk)
    return Fault{Reason::kUnsupported, "JPEG 2000 is in CMYK, which OpenCV does not decode"};
  if (image.ycc) YccToRgb(image.pixels, image.bits);
  return PlainImage{image.pixels, image.bits};
}

}  // namespace

Result<PlainImage> ReadPlainImage(const FileCodec& codec, const Array& file, const Limits& limits) {
  if (&codec == &kGifCodec) return ReadPlainGif(file.bytes(), LimitsForFile(limits, file.size()));
  if (&codec == &kJpeg2000Codec)
    return ReadPlainJpeg2000(file.bytes(), LimitsForFile(limits, file.size()));
  if (&codec == &kAvifCodec) {
    // OpenCV passes over the container's own turn.
    const Result<AvifImage> read = ReadAvifFile(file, true, LimitsForFile(limits, file.size()));
    if (!read.ok()) return read.fault();
    return PlainImage{read.value().pixels, read.value().bits, read.value().exif_orientation};
  }
  Field field{.color = Color::kStored};
  if (codec.image) field.pages = 0;
  const Field* const fields = &field;
  FileBytes bytes(file);
  const Decoded decoded = DecodeByContent(bytes, {"", {&fields, 1}, limits});
  if (const Fault* fault = decoded.FirstFault()) return Fault{fault->reason, fault->message};
  if (decoded.traits.palette)
    return Fault{Reason::kUnsupported, "has a palette that we do not apply"};
  Array pixels = decoded.For(0).value();
  // Of an EXR's many channels, only the colours and alpha count.
  if (&codec == &kExrCodec && pixels.shape().size() == 3) {
    Result<Array> colors = Decode(file, "", {.key = "R,G,B,A", .pages = 0}, limits);
    if (!colors.ok()) colors = Decode(file, "", {.pages = 0}, limits);
    if (!colors.ok()) return colors.fault();
    pixels = colors.value();
  }
  if (pixels.dtype() == DType::kFloat16) pixels = FloatsOfHalves(pixels);
  // OpenCV divides by the scale in a PFM's header.
  if (&codec == &kPfmCodec) {
    const auto scale =
        static_cast<float>(ParseNumber(Words(file.text().substr(0, 256))[3]).value());
    for (float& value : pixels.values<float>()) value *= 1 / std::fabs(scale);
  }
  return PlainImage{pixels, 0, decoded.traits.orientation};
}

}  // namespace sureload
