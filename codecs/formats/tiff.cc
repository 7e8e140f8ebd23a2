#include <fmt/core.h>

#include "codecs/exif.h"
#include "codecs/formats/tiff_structure.h"
#include "codecs/libraries/readers.h"
#include "codecs/opencv_image.h"
#include "codecs/pages.h"
#include "codecs/registry.h"
#include "codecs/structure.h"
#include "values/elements.h"
#include "values/text.h"

namespace sureload {
namespace {

using Meaning = TiffPage::Meaning;

// Turns MinIsWhite round, and gives odd depths the range of their type.
Array ToFullRange(const TiffPage& page) {
  VisitScalar(page.pixels.dtype(), [&]<typename T>(T) {
    if constexpr (std::is_unsigned_v<T>) {
      const int spare = static_cast<int>(8 * sizeof(T)) - page.bits;
      const T flip =
          page.meaning == Meaning::kInvertedGray ? std::numeric_limits<T>::max() >> spare : 0;
      const int shift = page.bits > 8 ? spare : 0;
      if (flip == 0 && shift == 0) return;
      for (T& value : Scalars<T>(page.pixels)) value = static_cast<T>(value ^ flip) << shift;
    }
  });
  const bool dim = page.bits < 8 && page.pixels.dtype() == DType::kUint8;
  return dim ? Stretch(page.pixels, (1U << page.bits) - 1) : page.pixels;
}

Result<Array> ColorsOf(const TiffPage& page) {
  if (page.meaning == Meaning::kPalette) return ApplyPalette(page.pixels, page.palette);
  const Shape& shape = page.pixels.shape();
  const DType dtype = page.pixels.dtype();
  const std::int64_t bands = shape.size() == 3 ? shape[2] : 1;
  const bool gray = bands == 1 || (bands == 2 && page.alpha);
  const bool is_unsigned = VisitScalar(dtype, []<typename T>(T) { return std::is_unsigned_v<T>; });
  // GDAL calls any three bands gray unless they are bytes.
  const bool plain = (page.meaning == Meaning::kRgb && bands >= 3) ||
                     (page.meaning == Meaning::kGray && (gray || bands == 3)) ||
                     (page.meaning == Meaning::kInvertedGray && gray && is_unsigned);
  if (plain && !IsComplex(dtype)) return ToFullRange(page);
  return Fault{Reason::kUnsupported,
               fmt::format("TIFF has {} of {}, with no plain colours; use `color: stored`",
                           Count(bands, "band"), Name(dtype))};
}

// libtiff gives LogLuv only as XYZ, or narrowed.
Result<Array> ReadLogLuv(Bytes file, std::int64_t page, Color color) {
  const std::optional<Array> bgr = page == 0 ? RunOpenCv(file, kImreadUnchanged) : std::nullopt;
  if (!bgr)
    return Fault{Reason::kUnsupported, "TIFF is in a LogLuv encoding that we do not decode"};
  return ConvertColor(ConvertColor(*bgr, Color::kBgr), color);
}

Result<Array> ReadTiffPage(TiffReader& reader, Bytes file, std::int64_t number, Color color) {
  const Result<TiffPage> page = reader.Read(number, color != Color::kStored);
  if (!page.ok()) return page.fault();
  if (page.value().meaning == Meaning::kHighDynamicRange) return ReadLogLuv(file, number, color);
  Result<Array> pixels = color == Color::kStored ? page.value().pixels : ColorsOf(page.value());
  if (!pixels.ok()) return pixels;
  return Orient(ConvertColor(pixels.value(), color), page.value().orientation);
}

Decoded DecodeTiff(FileBytes& file, const DecodeRequest& request) {
  const Array whole = file.Whole();
  const Bytes bytes = whole.bytes();
  if (auto fault = FindBrokenStructure(kTiffCodec, bytes)) return Decoded::Only(*fault);
  const auto opened = OpenTiff(bytes, request.limits);
  if (!opened.ok()) return Decoded::Only(opened.fault());
  TiffReader& reader = *opened.value();
  const Field& field = request.field();
  if (field.pages.value_or(0) != 0 && reader.hides_pages()) {
    return Decoded::Only(Fault{Reason::kUnsupported,
                               "TIFF has a directory only for its first page; save it as BigTIFF"});
  }
  Decoded decoded = DecodePages(
      "TIFF", reader.pages(), request,
      [&](std::int64_t page, Color color) { return ReadTiffPage(reader, bytes, page, color); });
  if (!field.pages && !request.every_key && reader.hides_pages())
    decoded.arrays[0].doubt = PagesDoubt();
  constexpr int kPhotometricTag = 262;
  constexpr int kPaletteColors = 3;
  decoded.traits.palette = FindTiffTag(bytes, kPhotometricTag) == kPaletteColors;
  return decoded;
}

}  // namespace

constexpr FileCodec kTiffCodec = {
    .name = "TIFF",
    .matches = IsTiff,
    .endings = "tif tiff",
    .options = "color exif pages",
    .image = ImageCodec{.frames = true},
    .decode = DecodeTiff,
    .probe = ProbeTiff,
};

}  // namespace sureload
