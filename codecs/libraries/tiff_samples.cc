#include "codecs/libraries/tiff_samples.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "codecs/libraries/tiff_streams.h"
#include "codecs/stored_array.h"
#include "values/elements.h"
#include "values/names.h"
#include "values/text.h"

namespace sureload {
namespace {

// The strips or tiles of a page, in the order of their numbers.
class TiffPieces {
 public:
  struct Piece {
    std::uint32_t number;
    std::int64_t band;
    /// Without what a tile has beyond the image's edges.
    Region region;
  };

  explicit TiffPieces(TiffHandle& tiff) : tiff_(tiff) {}

  [[nodiscard]] std::optional<Fault> CheckSize(DType dtype, const Limits& limits) const {
    if (height == 0 || width == 0 || rows == 0 || columns == 0)
      return Fault{Reason::kCorrupt, "TIFF has no pixels"};
    const int pixel = static_cast<int>(std::max<std::int64_t>(bands, 4) * SizeOf(dtype));
    if (auto fault = CheckImageSize(height, width, pixel, limits)) return fault;
    return CheckDecodedSize(dtype, {rows, columns, piece_bands}, limits);
  }

  template <typename Visitor>
  std::optional<Fault> ForEach(Visitor visit) const {
    std::uint32_t number = 0;
    for (std::int64_t band = 0; band < bands; band += piece_bands) {
      for (std::int64_t top = 0; top < height; top += rows) {
        for (std::int64_t left = 0; left < width; left += columns) {
          const Region region{top, left, std::min(rows, height - top),
                              std::min(columns, width - left)};
          if (auto fault = visit(Piece{number++, band, region})) return fault;
        }
      }
    }
    return std::nullopt;
  }

  // GDAL leaves out what holds no data.
  [[nodiscard]] bool IsSparse(const Piece& piece) const {
    return lib_.TIFFGetStrileOffset(tiff_.get(), piece.number) == 0 &&
           lib_.TIFFGetStrileByteCount(tiff_.get(), piece.number) == 0;
  }

  [[nodiscard]] std::optional<Fault> Read(const Piece& piece, std::span<std::byte> out) const {
    const auto read = tiled ? lib_.TIFFReadEncodedTile : lib_.TIFFReadEncodedStrip;
    const std::uint64_t size = SizeOfRows(tiled ? rows : piece.region.height);
    if (size > out.size() ||
        read(tiff_.get(), piece.number, out.data(), static_cast<tmsize_t>(size)) !=
            static_cast<tmsize_t>(size) ||
        tiff_.complained())
      return HasLercGaps()
                 ? Fault{Reason::kUnsupported,
                         "TIFF has several bands of floats in LERC that this libtiff cannot "
                         "decode; it reads NaN among those only from version 4.7 on"}
                 : tiff_.Complaint();
    return Verify(piece, out.first(size));
  }

  [[nodiscard]] std::optional<Fault> Verify(const Piece& piece, Bytes decoded) const {
    const auto method = tiff_.Tag<std::uint16_t>(TIFFTAG_COMPRESSION);
    const bool lzw = method == COMPRESSION_LZW;
    if (!lzw && method != COMPRESSION_DEFLATE && method != COMPRESSION_ADOBE_DEFLATE)
      return std::nullopt;
    const Bytes file = tiff_.bytes();
    Bytes stream =
        file.subspan(std::min(lib_.TIFFGetStrileOffset(tiff_.get(), piece.number), file.size()));
    stream = stream.first(
        std::min(lib_.TIFFGetStrileByteCount(tiff_.get(), piece.number), stream.size()));
    std::vector<std::byte> turned;
    if (tiff_.Tag<std::uint16_t>(TIFFTAG_FILLORDER) == FILLORDER_LSB2MSB) {
      turned.assign(stream.begin(), stream.end());
      lib_.TIFFReverseBits(reinterpret_cast<std::uint8_t*>(turned.data()), std::ssize(turned));
      stream = turned;
    }
    // Even a lone strip may be filled up to the rows that the tag names.
    const std::int64_t most_rows =
        tiled ? rows
              : std::min<std::int64_t>(tiff_.Tag<std::uint32_t>(TIFFTAG_ROWSPERSTRIP),
                                       rows + (1 << 16));
    const std::uint64_t padded = SizeOfRows(most_rows);
    if (lzw ? LzwIsWhole(stream, SizeOfRows(tiled ? rows : piece.region.height), padded)
            : DeflateIsWhole(stream, decoded, SizeOfRows(std::min(most_rows, 2 * rows + 512))))
      return std::nullopt;
    return Fault{Reason::kCorrupt,
                 fmt::format("TIFF is damaged: {} {} {}", tiled ? "tile" : "strip", piece.number,
                             lzw ? "holds more or less than its pixels" : "fails its checksum")};
  }

 private:
  // Whether the page may mark NaN in a way that this libtiff does not know.
  [[nodiscard]] bool HasLercGaps() const {
    constexpr int kFirstWithBandMasks = 20240911;
    return TIFFLIB_VERSION < kFirstWithBandMasks && piece_bands > 1 &&
           tiff_.Tag<std::uint16_t>(TIFFTAG_COMPRESSION) == COMPRESSION_LERC &&
           tiff_.Tag<std::uint16_t>(TIFFTAG_SAMPLEFORMAT) == SAMPLEFORMAT_IEEEFP;
  }

  [[nodiscard]] std::uint64_t SizeOfRows(std::int64_t count) const {
    return (tiled ? lib_.TIFFVTileSize64 : lib_.TIFFVStripSize64)(tiff_.get(), count);
  }

  TiffHandle& tiff_;
  const LibTiff& lib_ = tiff_.lib;

 public:
  const std::int64_t height = tiff_.Tag<std::uint32_t>(TIFFTAG_IMAGELENGTH);
  const std::int64_t width = tiff_.Tag<std::uint32_t>(TIFFTAG_IMAGEWIDTH);
  const std::int64_t bands = tiff_.Tag<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL);
  const bool tiled = lib_.TIFFIsTiled(tiff_.get()) != 0;
  // Of one piece.
  const std::int64_t rows =
      tiled ? tiff_.Tag<std::uint32_t>(TIFFTAG_TILELENGTH)
            : std::min<std::int64_t>(tiff_.Tag<std::uint32_t>(TIFFTAG_ROWSPERSTRIP), height);
  const std::int64_t columns = tiled ? tiff_.Tag<std::uint32_t>(TIFFTAG_TILEWIDTH) : width;
  const std::int64_t piece_bands =
      tiff_.Tag<std::uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE ? 1 : bands;
};

// The smallest type that holds the samples.
std::optional<DType> TypeOfSamples(int format, int bits) {
  const unsigned whole = std::bit_ceil(static_cast<unsigned>(std::max(bits, 8)));
  switch (format) {
    case SAMPLEFORMAT_IEEEFP: return FromName<DType>(fmt::format("float{}", bits));
    case SAMPLEFORMAT_COMPLEXIEEEFP: return FromName<DType>(fmt::format("complex{}", bits));
    case SAMPLEFORMAT_COMPLEXINT: return FromName<DType>(fmt::format("complex{}", 2 * bits));
    default:
      if (bits < 1 || (bits > 32 && bits != 64)) return std::nullopt;
      return FromName<DType>(fmt::format("{}int{}", format == SAMPLEFORMAT_INT ? "" : "u", whole));
  }
}

// From samples that are narrower than the elements of `out`, which is [rows, values].
void WidenSamples(std::span<std::byte> packed, int bits, const Array& out) {
  if (out.dtype() == DType::kComplex64) {
    std::copy_n(reinterpret_cast<const std::int16_t*>(packed.data()), 2 * out.size(),
                Scalars<float>(out).begin());
  } else if (out.dtype() == DType::kComplex128) {
    std::copy_n(reinterpret_cast<const std::int32_t*>(packed.data()), 2 * out.size(),
                Scalars<double>(out).begin());
  } else {
    UnpackBits(packed, out.shape()[0], (out.shape()[1] * bits + 7) / 8, bits, out);
  }
}

template <std::size_t kItem>
void PlacePiece(const TiffPieces& pieces, const TiffPieces::Piece& piece, const Array& samples,
                const Array& image) {
  const auto [top, left, height, width] = piece.region;
  for (std::int64_t y = 0; y < height; ++y) {
    const std::byte* from =
        samples.bytes().data() + y * pieces.columns * pieces.piece_bands * kItem;
    std::byte* to = image.bytes().data() +
                    (((top + y) * pieces.width + left) * pieces.bands + piece.band) * kItem;
    if (pieces.piece_bands == pieces.bands) {
      std::memcpy(to, from, width * pieces.bands * kItem);
      continue;
    }
    for (std::int64_t x = 0; x < width; ++x)
      std::memcpy(to + x * pieces.bands * kItem, from + x * kItem, kItem);
  }
}

// The one value of the pieces that a sparse file leaves out. As in GDAL, it is the nearest that the
// type has: writers print the lowest float with too few digits, which takes it just out of range.
Result<Array> NoDataValue(const TiffHandle& tiff, DType dtype) {
  constexpr std::uint32_t kGdalNoData = 42113;
  std::string text(Trim(tiff.TextTag(kGdalNoData)));
  std::ranges::replace(text, ',', '.');
  const std::optional<long double> number = text.empty() ? 0 : ParseExactly(text);
  if (!number) {
    return Fault{Reason::kUnsupported,
                 fmt::format("TIFF is sparse, and its nodata \"{:.40}\" is no number", text)};
  }
  const Array value(dtype, {});
  VisitScalar(dtype, [&]<typename T>(T) {
    std::ranges::fill(Scalars<T>(value), T{});
    if constexpr (std::is_integral_v<T>) {
      const long double near = std::isnan(*number) ? 0 : std::round(*number);
      Scalars<T>(value)[0] = static_cast<T>(std::clamp<long double>(
          near, std::numeric_limits<T>::lowest(), std::numeric_limits<T>::max()));
    } else {
      Scalars<T>(value)[0] = Narrow<T>(*number);
    }
  });
  return value;
}

}  // namespace

Result<Array> ReadTiffSamples(TiffHandle& tiff, const Limits& limits) {
  const int bits = tiff.Tag<std::uint16_t>(TIFFTAG_BITSPERSAMPLE);
  const int format = tiff.Tag<std::uint16_t>(TIFFTAG_SAMPLEFORMAT);
  const std::optional<DType> dtype = TypeOfSamples(format, bits);
  if (!dtype) {
    return Fault{Reason::kUnsupported,
                 fmt::format("TIFF has samples of {} bits in the format {}, which no dtype holds",
                             bits, format)};
  }
  if (bits == 24 && AsText(tiff.bytes()).starts_with("MM")) {
    return Fault{Reason::kUnsupported,
                 "TIFF is big-endian with samples of 24 bits, whose bytes GDAL and tifffile put in "
                 "different orders; save it with 32"};
  }
  const TiffPieces pieces(tiff);
  if (auto fault = pieces.CheckSize(*dtype, limits)) return *fault;
  const Array image(*dtype, pieces.bands == 1 ? Shape{pieces.height, pieces.width}
                                              : Shape{pieces.height, pieces.width, pieces.bands});
  const bool narrow = std::cmp_less(bits, 8 * SizeOf(*dtype));
  const bool in_place = !pieces.tiled && !narrow && pieces.piece_bands == pieces.bands;
  const Shape piece_shape = {pieces.rows, pieces.columns * pieces.piece_bands};
  const Array scratch = in_place ? Array() : Array(*dtype, piece_shape);
  const Array packed = narrow ? Array(*dtype, piece_shape) : Array();
  const Result<Array> no_data = NoDataValue(tiff, *dtype);

  const auto fault = pieces.ForEach([&](const TiffPieces::Piece& piece) -> std::optional<Fault> {
    const Shape shape = {pieces.tiled ? pieces.rows : piece.region.height, piece_shape[1]};
    const Array samples =
        in_place ? image.View(*dtype, shape, piece.region.top * shape[1] * SizeOf(*dtype))
                 : scratch.View(*dtype, shape);
    if (pieces.IsSparse(piece)) {
      if (!no_data.ok()) return no_data.fault();
      FillWithCopies(no_data.value().bytes(), samples.bytes());
    } else {
      if (auto damage = pieces.Read(piece, (narrow ? packed : samples).bytes())) return damage;
      if (narrow) WidenSamples(packed.bytes(), bits, samples);
    }
    if (in_place) return std::nullopt;
    VisitScalar(*dtype, [&]<typename T>(T) {
      (IsComplex(*dtype) ? PlacePiece<2 * sizeof(T)> : PlacePiece<sizeof(T)>)(pieces, piece,
                                                                              samples, image);
    });
    return std::nullopt;
  });
  if (fault) return *fault;
  return image;
}

Result<Array> ConvertTiffToRgb(TiffHandle& tiff, const Limits& limits) {
  if (std::array<char, 1024> why{}; tiff.lib.TIFFRGBAImageOK(tiff.get(), why.data()) == 0) {
    return Fault{
        Reason::kUnsupported,
        fmt::format(
            "TIFF has colours that libtiff does not turn into RGB ({}); try `color: stored`",
            why.data())};
  }
  const TiffPieces pieces(tiff);
  if (auto fault = pieces.CheckSize(DType::kUint16, limits)) return *fault;
  const Array packed(DType::kUint32, {pieces.height, pieces.width});
  if (tiff.lib.TIFFReadRGBAImageOriented(tiff.get(), pieces.width, pieces.height,
                                         packed.values<std::uint32_t>().data(),
                                         tiff.Tag<std::uint16_t>(TIFFTAG_ORIENTATION), 1) == 0 ||
      tiff.complained())
    return tiff.Complaint();
  if (auto fault =
          pieces.ForEach([&](const TiffPieces::Piece& piece) { return pieces.Verify(piece, {}); }))
    return *fault;
  // Red is in the lowest byte.
  ToNativeOrder(packed, std::endian::little);
  return ConvertColor(packed.View(DType::kUint8, {pieces.height, pieces.width, 4}), Color::kRgb);
}

}  // namespace sureload
