#include <webp/decode.h>
#include <webp/demux.h>

#include <cstring>

#include "codecs/libraries/readers.h"
#include "os/optional_library.h"

namespace sureload {
namespace {

// The headers' inline functions call the "Internal" ones, with the headers' version.
struct LibWebp {
  SharedLibrary library = LoadLibrary(kWebpLibrary);
  SURELOAD_FUNCTION(WebPAnimDecoderDelete);
  SURELOAD_FUNCTION(WebPAnimDecoderGetNext);
  SURELOAD_FUNCTION(WebPAnimDecoderNewInternal);
  SURELOAD_FUNCTION(WebPDecodeRGBAInto);
  SURELOAD_FUNCTION(WebPDecodeRGBInto);
  SURELOAD_FUNCTION(WebPGetFeaturesInternal);
};

}  // namespace

Result<Array> ReadWebp(Bytes file, const Limits& limits) {
  const auto& lib = OptionalLibrary<LibWebp>();
  const Fault damaged{Reason::kCorrupt, "WebP is damaged"};
  const WebPData data{reinterpret_cast<const std::uint8_t*>(file.data()), file.size()};
  WebPBitstreamFeatures features;
  if (lib.WebPGetFeaturesInternal(data.bytes, data.size, &features, WEBP_DECODER_ABI_VERSION) !=
      VP8_STATUS_OK)
    return damaged;
  if (auto fault = CheckImageSize(features.height, features.width, 4, limits)) return *fault;
  const bool alpha = features.has_alpha != 0;
  const int channels = alpha || features.has_animation != 0 ? 4 : 3;
  const Array image(DType::kUint8, {features.height, features.width, channels});
  std::uint8_t* pixels = image.values<std::uint8_t>().data();
  if (features.has_animation == 0) {
    const auto decode = alpha ? lib.WebPDecodeRGBAInto : lib.WebPDecodeRGBInto;
    if (decode(data.bytes, data.size, pixels, image.size(), features.width * channels) == nullptr)
      return damaged;
    return image;
  }
  const std::unique_ptr<WebPAnimDecoder, decltype(lib.WebPAnimDecoderDelete)> decoder(
      lib.WebPAnimDecoderNewInternal(&data, nullptr, WEBP_DEMUX_ABI_VERSION),
      lib.WebPAnimDecoderDelete);
  std::uint8_t* canvas = nullptr;
  int time = 0;
  if (!decoder || lib.WebPAnimDecoderGetNext(decoder.get(), &canvas, &time) == 0) return damaged;
  std::memcpy(pixels, canvas, image.size());
  return alpha ? image : ConvertColor(image, Color::kRgb);
}

}  // namespace sureload
