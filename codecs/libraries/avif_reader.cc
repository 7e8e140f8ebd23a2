#include <avif/avif.h>
#include <fmt/core.h>

#include <array>
#include <bit>

#include "codecs/exif.h"
#include "codecs/libraries/readers.h"
#include "os/optional_library.h"
#include "values/text.h"

namespace sureload {
namespace {

struct LibAvif {
  SharedLibrary library = LoadLibrary(kAvifLibrary);
  SURELOAD_FUNCTION(avifDecoderCreate);
  SURELOAD_FUNCTION(avifDecoderDestroy);
  SURELOAD_FUNCTION(avifDecoderNextImage);
  SURELOAD_FUNCTION(avifDecoderParse);
  SURELOAD_FUNCTION(avifDecoderSetIOMemory);
  SURELOAD_FUNCTION(avifImageYUVToRGB);
  SURELOAD_FUNCTION(avifRGBImageSetDefaults);
  SURELOAD_FUNCTION(avifResultToString);
};

Fault AvifFault(avifResult result, const avifDecoder& decoder) {
  const std::string_view detail = static_cast<const char*>(decoder.diag.error);
  Reason reason = Reason::kCorrupt;
  if (result == AVIF_RESULT_TRUNCATED_DATA) reason = Reason::kTruncated;
  if (result == AVIF_RESULT_NOT_IMPLEMENTED || result == AVIF_RESULT_NO_CODEC_AVAILABLE ||
      result == AVIF_RESULT_UNSUPPORTED_DEPTH || result == AVIF_RESULT_REFORMAT_FAILED)
    reason = Reason::kUnsupported;
  if (detail.find("too large") != std::string_view::npos) reason = Reason::kTooLarge;
  return {reason, fmt::format("AVIF cannot be decoded: {}{}{}",
                              OptionalLibrary<LibAvif>().avifResultToString(result),
                              detail.empty() ? "" : "; ", detail)};
}

int OrientationOf(const avifImage& image) {
  // By quarter turns; and by no mirror, one from top to bottom, and one from left to right.
  constexpr std::array<std::array<int, 3>, 4> kOrientations = {
      {{1, 4, 2}, {8, 5, 7}, {3, 2, 4}, {6, 7, 5}}};
  const bool turned = (image.transformFlags & AVIF_TRANSFORM_IROT) != 0;
  const bool mirrored = (image.transformFlags & AVIF_TRANSFORM_IMIR) != 0;
  // Versions name its one member differently.
  const int axis = std::bit_cast<std::uint8_t>(image.imir) & 1;
  return kOrientations.at(turned ? image.irot.angle & 3 : 0).at(mirrored ? 1 + axis : 0);
}

}  // namespace

Result<AvifImage> ReadAvif(Bytes file, bool with_exif, const Limits& limits) {
  const auto& lib = OptionalLibrary<LibAvif>();
  const std::unique_ptr<avifDecoder, decltype(lib.avifDecoderDestroy)> decoder(
      lib.avifDecoderCreate(), lib.avifDecoderDestroy);
  if (!decoder) throw std::bad_alloc();
  // Many writers break rules that do not bear on the pixels.
  decoder->strictFlags = AVIF_STRICT_DISABLED;
  decoder->ignoreExif = with_exif ? AVIF_FALSE : AVIF_TRUE;
  decoder->ignoreXMP = AVIF_TRUE;
  // It would scale a frame to any size that the container claims, and it aborts if memory runs out.
  constexpr std::uint32_t kLongestAv1Side = 1 << 16;
  decoder->imageDimensionLimit = kLongestAv1Side;
  avifResult result = lib.avifDecoderSetIOMemory(
      decoder.get(), reinterpret_cast<const std::uint8_t*>(file.data()), file.size());
  if (result == AVIF_RESULT_OK) result = lib.avifDecoderParse(decoder.get());
  if (result != AVIF_RESULT_OK) return AvifFault(result, *decoder);
  const avifImage& image = *decoder->image;
  const int channels = decoder->alphaPresent == AVIF_TRUE ? 4 : 3;
  if (auto fault =
          CheckImageSize(image.height, image.width, channels * (image.depth > 8 ? 2 : 1), limits))
    return *fault;
  // The frame within may claim another size than its container does.
  decoder->imageSizeLimit = std::min<std::uint64_t>(decoder->imageSizeLimit, limits.pixels);
  result = lib.avifDecoderNextImage(decoder.get());
  if (result != AVIF_RESULT_OK) return AvifFault(result, *decoder);

  const Array pixels(image.depth > 8 ? DType::kUint16 : DType::kUint8,
                     {image.height, image.width, channels});
  avifRGBImage rgb;
  lib.avifRGBImageSetDefaults(&rgb, &image);
  rgb.format = channels == 4 ? AVIF_RGB_FORMAT_RGBA : AVIF_RGB_FORMAT_RGB;
  rgb.pixels = reinterpret_cast<std::uint8_t*>(pixels.bytes().data());
  rgb.rowBytes = pixels.bytes().size() / image.height;
  result = lib.avifImageYUVToRGB(&image, &rgb);
  if (result != AVIF_RESULT_OK) return AvifFault(result, *decoder);
  const bool gray = image.yuvFormat == AVIF_PIXEL_FORMAT_YUV400 && channels == 3;
  Bytes exif = std::as_bytes(std::span(image.exif.data, image.exif.size));
  if (AsText(exif).starts_with(kExifMark)) exif = exif.subspan(kExifMark.size());
  return AvifImage{gray ? ConvertColor(pixels, Color::kGray) : pixels,
                   static_cast<int>(image.depth), OrientationOf(image), decoder->imageCount > 1,
                   OrientationInExif(exif)};
}

}  // namespace sureload
