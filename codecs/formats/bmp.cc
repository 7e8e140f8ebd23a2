#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "codecs/byte_view.h"
#include "codecs/opencv_image.h"
#include "codecs/pixels.h"
#include "codecs/registry.h"
#include "codecs/stored_array.h"
#include "codecs/wrong_file.h"

// OpenCV misreads OS/2 palettes and the masks of 16 and 32 bits, so it only undoes run lengths.

namespace sureload {
namespace {

struct BmpHeader {
  std::int64_t height = 0;
  std::int64_t width = 0;
  int bits = 0;
  bool top_down = false;
  bool run_length = false;
  std::int64_t palette_at = 0;
  std::int64_t entry_size = 4;
  std::int64_t pixels_at = 0;
  std::uint64_t row_size = 0;
  /// Of red, green, blue and perhaps alpha. Empty where pixels are ids.
  std::vector<std::uint32_t> masks;
};

bool IsBmp(Bytes bytes) {
  constexpr std::array<std::int64_t, 8> kHeaderSizes = {12, 16, 40, 52, 56, 64, 108, 124};
  return AsText(bytes).starts_with("BM") &&
         std::ranges::count(kHeaderSizes, ByteView{bytes}.U32(14)) > 0;
}

Result<BmpHeader> ReadBmpHeader(Bytes bytes) {
  const ByteView view{bytes};
  const std::int64_t size = view.U32(14);
  if (!view.Has(14, size)) return EndsEarly("BMP", bytes.size(), 14 + size);
  const bool old = size == 12;
  const auto side = [&](int at) { return std::int64_t{static_cast<std::int32_t>(view.U32(at))}; };
  const std::int64_t method = size < 40 ? 0 : view.U32(30);
  const int bits = static_cast<int>(view.U16(old ? 24 : 28));
  BmpHeader header{.height = old ? view.U16(20) : std::abs(side(22)),
                   .width = old ? view.U16(18) : side(18),
                   .bits = bits,
                   .top_down = !old && side(22) < 0,
                   .run_length = (method == 1 && bits == 8) || (method == 2 && bits == 4),
                   .palette_at = 14 + size,
                   .entry_size = old ? 3 : 4};
  const bool masked = (method == 3 || method == 6) && size != 64 && (bits == 16 || bits == 32);
  if ((method != 0 && !header.run_length && !masked) ||
      std::ranges::count(std::array{1, 2, 4, 8, 16, 24, 32}, bits) == 0) {
    return Fault{
        Reason::kUnsupported,
        fmt::format("BMP has {} bits and the compression {}; convert it to PNG", bits, method)};
  }
  if (header.height == 0 || header.width <= 0) return Fault{Reason::kCorrupt, "BMP has no pixels"};
  if (bits > 8) header.masks = {0xff0000, 0xff00, 0xff};
  if (bits == 16) header.masks = {0x7c00, 0x3e0, 0x1f};
  for (int i = 0; masked && i < 3; ++i) header.masks[i] = view.U32(54 + 4 * i);
  if (masked && (size >= 56 || method == 6) && view.U32(66) != 0)
    header.masks.push_back(view.U32(66));
  if (masked && size == 40) header.palette_at += method == 6 ? 16 : 12;

  header.pixels_at = std::max(view.U32(10), header.palette_at);
  // Some writers leave the palette out of that offset.
  if (bits <= 8 && header.pixels_at == header.palette_at)
    header.pixels_at +=
        header.entry_size * (size >= 40 && view.U32(46) > 0 ? view.U32(46) : 1 << bits);
  header.row_size = (header.width * bits + 31) / 32 * 4;
  const std::uint64_t wanted = SaturatedSum(
      header.pixels_at,
      header.run_length ? view.U32(34) : SaturatedProduct(header.row_size, header.height));
  if (bytes.size() < wanted) return EndsEarly("BMP", bytes.size(), wanted);
  return header;
}

std::int64_t CountBmpColors(const BmpHeader& header) {
  return std::min<std::int64_t>((header.pixels_at - header.palette_at) / header.entry_size,
                                1 << header.bits);
}

// With a palette that maps each id to the gray of that value, OpenCV returns the ids.
Result<Array> UndoRunLengths(Bytes bytes, const BmpHeader& header) {
  std::vector<std::byte> copy(bytes.begin(), bytes.end());
  for (std::int64_t id = 0; id < CountBmpColors(header); ++id)
    std::fill_n(copy.begin() + header.palette_at + id * header.entry_size, 3,
                static_cast<std::byte>(id));
  const std::optional<Array> ids = RunOpenCv(copy, kImreadGray);
  if (ids && ids->shape() == Shape{header.height, header.width}) return *ids;
  return Fault{Reason::kCorrupt, "BMP has damaged run lengths"};
}

Array ReadMaskedPixels(Bytes rows, const BmpHeader& header) {
  const std::int64_t channels = std::ssize(header.masks);
  const Array image(DType::kUint8, {header.height, header.width, channels});
  const int size = header.bits / 8;
  for (std::int64_t y = 0; y < header.height; ++y) {
    const ByteView row{rows.subspan(y * header.row_size, header.row_size)};
    for (std::int64_t c = 0; c < channels; ++c) {
      std::uint8_t* to = &image.values<std::uint8_t>()[y * header.width * channels + c];
      const int shift = std::countr_zero(header.masks[c]);
      const std::uint64_t white = std::uint64_t{header.masks[c]} >> shift;
      const bool whole_byte = white == 255 && shift % 8 == 0 && shift < header.bits;
      for (std::int64_t x = 0; x < header.width; ++x) {
        to[x * channels] = whole_byte ? static_cast<std::uint8_t>(row.bytes[x * size + shift / 8])
                                      : ((row.Read(x * size, size) >> shift) & white) * 255 /
                                            std::max<std::uint64_t>(white, 1);
      }
    }
  }
  return image;
}

Result<Array> ReadBmp(Bytes bytes, Color color, const Limits& limits) {
  const Result<BmpHeader> read = ReadBmpHeader(bytes);
  if (!read.ok()) return read.fault();
  const BmpHeader& header = read.value();
  if (auto fault = CheckImageSize(header.height, header.width, 4, limits)) return *fault;
  if (std::ranges::any_of(header.masks, [](std::uint32_t mask) { return std::popcount(mask) > 8; }))
    return Fault{Reason::kUnsupported, "BMP has over 8 bits a channel; convert it to PNG"};
  const Bytes rows = bytes.subspan(header.pixels_at);
  const auto upright = [&](const Array& image) { return Orient(image, header.top_down ? 1 : 4); };
  if (!header.masks.empty()) return upright(ReadMaskedPixels(rows, header));

  Result<Array> ids = header.run_length ? UndoRunLengths(bytes, header)
                                        : Array(DType::kUint8, {header.height, header.width});
  if (!header.run_length) {
    UnpackBits(rows, header.height, header.row_size, header.bits, ids.value());
    ids = upright(ids.value());
  }
  if (!ids.ok() || color == Color::kStored) return ids;
  Palette palette(CountBmpColors(header));
  for (std::int64_t id = 0; id < std::ssize(palette); ++id) {
    for (int c = 0; c < 3; ++c)
      palette[id].at(c) = ByteView{bytes}.U8(header.palette_at + id * header.entry_size + 2 - c);
  }
  return ApplyPalette(ids.value(), palette);
}

Decoded DecodeBmp(FileBytes& file, const DecodeRequest& request) {
  const Array whole = file.Whole();
  return AsAskedFor(ReadBmp(whole.bytes(), request.field().color, request.limits), kBmpCodec,
                    whole.bytes(), request.field());
}

// Raw values may begin with a signature as short as this.
Examination ExamineBmp(Bytes file, bool named) {
  return named ? Examination::Of(ReadBmpHeader(file)) : Examination{};
}

}  // namespace

constexpr FileCodec kBmpCodec = {
    .name = "BMP",
    .matches = IsBmp,
    .endings = "bmp",
    .options = "color exif",
    .image = ImageCodec{},
    .decode = DecodeBmp,
    .examine = ExamineBmp,
};

}  // namespace sureload
