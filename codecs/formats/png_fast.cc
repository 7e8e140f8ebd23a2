#include "codecs/formats/png_fast.h"

#include <libdeflate.h>

#include <array>
#include <bit>
#include <cstring>
#include <vector>

#include "codecs/byte_view.h"
#include "codecs/compression.h"
#include "codecs/registry.h"
#include "os/buffer_pool.h"
#include "values/text.h"

namespace sureload {
namespace {

constexpr int kPalette = 3;

// The pixel data, with its chunks joined, if all critical chunks up to its end are in order.
std::optional<Array> JoinPixelChunks(Bytes bytes, bool needs_palette) {
  const ByteView view{bytes, true};
  const Array joined(DType::kBytes, {std::ssize(bytes)});
  std::int64_t size = 0;
  for (std::uint64_t at = 8; view.Has(at, 12 + view.U32(at)); at += 12 + view.U32(at)) {
    const std::int64_t length = view.U32(at);
    const std::string_view type = AsText(bytes).substr(at + 4, 4);
    if (size > 0 && type != "IDAT") break;
    if (libdeflate_crc32(0, type.data(), 4 + length) != view.U32(at + 8 + length))
      return std::nullopt;
    if (type == "IDAT") {
      std::memcpy(joined.bytes().data() + size, type.data() + 4, length);
      size += length;
    } else if (type == "PLTE" && needs_palette && size == 0 && length % 3 == 0 && length > 0 &&
               length <= 768) {
      needs_palette = false;
    } else if (at == 8 ? type != "IHDR" || length != 13 : type[0] < 'a' || type[0] > 'z') {
      return std::nullopt;
    }
  }
  if (needs_palette || size == 0) return std::nullopt;
  return joined.View(DType::kBytes, {size});
}

}  // namespace

std::optional<Array> DecodePlainPng(Bytes bytes, PngExpansion expansion, const Limits& limits) {
  const ByteView view{bytes, true};
  const std::int64_t width = view.U32(16);
  const std::int64_t height = view.U32(20);
  const std::int64_t depth = view.U8(24);
  const std::int64_t type = view.U8(25);
  constexpr std::array kChannels = {1, 0, 3, 1, 2, 0, 4};
  const int channels = type < std::ssize(kChannels) ? kChannels.at(type) : 0;
  const bool as_stored =
      type == kPalette ? expansion == PngExpansion::kNone && depth == 8
                       : expansion == PngExpansion::kNone || expansion == PngExpansion::kColors;
  if (!kPngCodec.matches(bytes) || channels == 0 || !as_stored || (depth != 8 && depth != 16) ||
      view.U24(26) != 0 || width == 0 || height == 0)
    return std::nullopt;
  const int sample = depth == 16 ? 2 : 1;
  if (CheckImageSize(height, width, std::max(channels, 3) * sample, limits)) return std::nullopt;
  const std::int64_t step = std::int64_t{channels} * sample;
  const std::int64_t stride = width * step;
  const auto packed = JoinPixelChunks(bytes, type == kPalette);
  if (!packed || static_cast<std::uint64_t>(height * stride) / kMostDeflateRatio > packed->size())
    return std::nullopt;

  const Array filtered(DType::kUint8, {height, stride + 1});
  if (libdeflate_zlib_decompress(Inflater(), packed->bytes().data(), packed->size(),
                                 filtered.bytes().data(), filtered.size(),
                                 nullptr) != LIBDEFLATE_SUCCESS) {
    return std::nullopt;
  }
  Array image(sample == 2 ? DType::kUint16 : DType::kUint8,
              channels == 1 ? Shape{height, width} : Shape{height, width, channels});
  const std::vector<std::uint8_t> zeros(stride + kBufferSlack);
  auto* row = reinterpret_cast<std::uint8_t*>(image.bytes().data());
  for (std::int64_t y = 0; y < height; ++y, row += stride) {
    if (!UnfilterRow(&filtered.values<std::uint8_t>()[y * (stride + 1)],
                     y == 0 ? zeros.data() : row - stride, row, stride, step))
      return std::nullopt;
  }
  if (sample == 2 && std::endian::native == std::endian::little) {
    for (std::uint16_t& value : image.values<std::uint16_t>())
      value = static_cast<std::uint16_t>((value << 8) | (value >> 8));
  }
  return image;
}

}  // namespace sureload
