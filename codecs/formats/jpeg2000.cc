// A codestream is a header and a row of tile parts, each with its size. A JP2 file wraps one in
// boxes.

#include "codecs/formats/jpeg2000.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "codecs/byte_view.h"
#include "codecs/pixels.h"
#include "codecs/registry.h"
#include "codecs/run_plugin.h"
#include "values/elements.h"
#include "values/text.h"

namespace sureload {
namespace {

constexpr LibraryName kOpenJpegLibrary{"openjpeg", "JPEG 2000 images need OpenJPEG",
                                       "libopenjp2-7-dev"};
constexpr std::string_view kJp2Signature("\0\0\0\x0cjP  ", 8);
constexpr std::string_view kCodestreamSignature = "\xff\x4f\xff\x51";

struct Codestream {
  std::int64_t height = 0;
  std::int64_t width = 0;
  std::int64_t components = 0;
  bool palette = false;
  ByteRange tiles;
  /// The most zeros in a row that sound tiles can hold.
  std::uint64_t most_zeros = 0;
};

bool IsJpeg2000(Bytes start) {
  return AsText(start).starts_with(kJp2Signature) ||
         AsText(start).starts_with(kCodestreamSignature);
}

// Arithmetic coding gives no long run of zeros, but each empty packet may be one zero. `at` is the
// marker of the coding style.
std::uint64_t CountMostZeros(Probe& file, std::uint64_t at, const Codestream& stream) {
  constexpr std::uint64_t kByChance = 256;
  constexpr std::uint64_t kRawOrHighThroughput = 0x41;
  if ((file.Number(at + 12, 1) & kRawOrHighThroughput) != 0) return file.size();
  const std::uint64_t levels = std::min<std::uint64_t>(file.Number(at + 9, 1), 32);
  const bool divided = (file.Number(at + 4, 1) & 1) != 0;
  std::uint64_t precincts = 0;
  for (std::uint64_t level = 0; level <= levels; ++level) {
    const std::uint64_t sides = divided ? file.Number(at + 14 + level, 1) : 0xff;
    precincts = SaturatedSum(
        precincts, SaturatedProduct((stream.width >> (levels - level + sides % 16)) + 2,
                                    (stream.height >> (levels - level + sides / 16)) + 2));
  }
  return SaturatedSum(kByChance,
                      SaturatedProduct(precincts, file.Number(at + 6, 2) * stream.components));
}

Codestream WalkCodestream(Probe& file, std::uint64_t start, std::uint64_t end) {
  constexpr std::uint64_t kCodingStyle = 0xff52;
  constexpr std::uint64_t kTilePart = 0xff90;
  constexpr std::uint64_t kEnd = 0xffd9;
  if (!file.Require(start, 45)) return {};
  const auto word = [&](int at) { return static_cast<std::int64_t>(file.Number(start + at, 4)); };
  Codestream stream{word(12) - word(20), word(8) - word(16), word(38) & 0xffff};
  if (!file.Holds(start, kCodestreamSignature) || stream.height <= 0 || stream.width <= 0 ||
      stream.components == 0 || word(24) == 0 || word(28) == 0) {
    file.Damaged("its header gives no size");
    return {};
  }
  std::uint64_t at = start + 2;
  for (std::uint64_t marker = 0; (marker = file.Number(at, 2)) >= 0xff00 && marker != kTilePart;
       at += 2 + file.Number(at + 2, 2)) {
    if (marker == kCodingStyle) stream.most_zeros = CountMostZeros(file, at, stream);
  }
  stream.tiles.offset = at;
  std::set<std::uint64_t> seen;
  while (file.Number(at, 2) == kTilePart && file.whole()) {
    seen.insert(file.Number(at + 4, 2));
    if (const std::uint64_t size = file.Number(at + 6, 4); size > 0) {
      at += size;
      continue;
    }
    // The last part may leave its size open. DICOM pads the stream to an even size.
    at = end - (file.Number(end - 1, 1) == 0 ? 3 : 2);
    if (file.Number(at, 2) != kEnd) file.Lacks("its end mark");
  }
  stream.tiles.length = at - stream.tiles.offset;
  const auto tiles_along = [&](int axis) {
    return (word(8 + axis) - word(32 + axis) + word(24 + axis) - 1) / word(24 + axis);
  };
  if (file.Number(at, 2) != kEnd) {
    file.Damaged("its parts do not lead to its end mark");
  } else if (seen.size() != SaturatedProduct(tiles_along(0), tiles_along(4))) {
    file.Damaged("it has more or fewer tiles than its size needs");
  }
  return stream;
}

Codestream WalkJpeg2000(Probe& file) {
  file.set_big_endian(true);
  if (!file.Holds(0, kJp2Signature)) return WalkCodestream(file, 0, file.size());
  std::optional<Shape> stated;
  bool palette = false;
  for (std::uint64_t at = 0; file.whole();) {
    const std::string type(file.Peek(at + 4, 4));
    std::uint64_t size = file.Number(at, 4);
    const std::uint64_t body = at + (size == 1 ? 16 : 8);
    if (size == 1) size = file.Number(at + 8, 8);
    if (size == 0) size = file.size() - std::min(at, file.size());
    if (size < 8) file.Damaged("a box has no size");
    if (!file.Require(at, size) || !file.whole()) break;
    if (type == "jp2c") {
      Codestream stream = WalkCodestream(file, body, at + size);
      if (file.whole() && stated != Shape{stream.height, stream.width})
        file.Damaged("its two headers give different sizes");
      stream.palette = palette;
      return stream;
    }
    if (type == "ihdr" && !stated) {
      stated = {static_cast<std::int64_t>(file.Number(body, 4)),
                static_cast<std::int64_t>(file.Number(body + 4, 4))};
    }
    palette |= type == "pclr";
    at = type == "jp2h" ? body : at + size;
  }
  return {};
}

bool ProbeJpeg2000(Probe& file, bool /*named*/) {
  if (!file.Matches(IsJpeg2000)) return false;
  WalkJpeg2000(file);
  return true;
}

// As Pillow does, this moves signed values up, and odd depths to the top of their type.
Array ToUnsignedRange(const Array& pixels, int bits) {
  return VisitScalar(pixels.dtype(), [&]<typename T>(T) {
    if constexpr (std::is_integral_v<T>) {
      using Level = std::make_unsigned_t<T>;
      Array levels = pixels.View(DTypeOf<Level>(), pixels.shape());
      const int spare = static_cast<int>(8 * sizeof(T)) - bits;
      const Level sign = std::is_signed_v<T> ? Level{1} << (8 * sizeof(T) - 1) : 0;
      for (Level& level : Scalars<Level>(levels)) level = static_cast<Level>(level << spare) ^ sign;
      return levels;
    }
    return pixels;
  });
}

Result<Array> ColorsOfJpeg2000(const Jpeg2000Image& image) {
  const Shape& shape = image.pixels.shape();
  const std::int64_t channels = shape.size() == 3 ? shape[2] : 1;
  if (channels > 4 || (image.cmyk && (channels != 4 || image.bits != 8))) {
    return Fault{Reason::kUnsupported,
                 fmt::format("JPEG 2000 has {}, with no plain colours; use `color: stored`",
                             Count(channels, "band"))};
  }
  Array levels = ToUnsignedRange(image.pixels, image.bits);
  if (image.ycc) YccToRgb(levels, static_cast<int>(8 * SizeOf(levels.dtype())));
  const std::span<std::uint8_t> ink = Scalars<std::uint8_t>(levels);
  for (std::size_t at = 0; image.cmyk && at < ink.size(); at += 4) {
    for (std::uint8_t& value : ink.subspan(at, 3))
      value = ((255 - value) * (255 - ink[at + 3]) + 127) / 255;
  }
  return levels;
}

Decoded DecodeJpeg2000(FileBytes& file, const DecodeRequest& request) {
  const Array whole = file.Whole();
  const Color color = request.every_key ? Color::kStored : request.field().color;
  const auto image = ReadJpeg2000(whole.bytes(), color == Color::kStored, request.limits);
  if (!image.ok()) return Decoded::Only(image.fault());
  const Result<Array> pixels =
      color == Color::kStored ? image.value().pixels : ColorsOfJpeg2000(image.value());
  Decoded decoded = Decoded::Only(pixels.ok() ? ConvertColor(pixels.value(), color) : pixels);
  decoded.traits.palette = image.value().palette;
  return decoded;
}

}  // namespace

constexpr FileCodec kJpeg2000Codec = {
    .name = "JPEG 2000",
    .matches = IsJpeg2000,
    .endings = "jp2 j2k j2c jpf jpx jph",
    .options = "color exif",
    .image = ImageCodec{},
    .decode = DecodeJpeg2000,
    .probe = ProbeJpeg2000,
};

Result<Jpeg2000Image> ReadJpeg2000(Bytes file, bool ids, const Limits& limits) {
  Probe probe(file);
  const Codestream stream = WalkJpeg2000(probe);
  if (auto fault = probe.Verdict("JPEG 2000")) return *fault;
  // The format has no checksum, and OpenJPEG takes zeros for blocks without detail.
  const std::size_t zeros =
      LongestRunOfZeros(file.subspan(stream.tiles.offset, stream.tiles.length));
  if (zeros > stream.most_zeros) {
    return Fault{Reason::kCorrupt,
                 fmt::format("JPEG 2000 is damaged: {} zeros stand in its coded data", zeros)};
  }
  // OpenJPEG keeps each sample in 4 bytes.
  const auto pixel = static_cast<int>(4 * std::max<std::int64_t>(stream.components, 3));
  if (auto fault = CheckImageSize(stream.height, stream.width, pixel, limits)) return *fault;
  const auto output = RunPlugin<kOpenJpegLibrary>({file, ids && stream.palette ? 1 : 0}, limits);
  if (!output.ok()) return output.fault();
  const auto& [arrays, facts] = output.value();
  const Array& pixels = arrays.at("pixels");
  return Jpeg2000Image{WithoutLoneChannel(pixels), static_cast<int>(facts.at("bits")),
                       facts.at("ycc") != 0, facts.at("cmyk") != 0, stream.palette};
}

}  // namespace sureload
