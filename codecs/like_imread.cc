#include "codecs/like_imread.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "codecs/decode.h"
#include "codecs/exif.h"
#include "codecs/formats/jpeg.h"
#include "codecs/formats/png.h"
#include "codecs/opencv_image.h"
#include "codecs/pixels.h"
#include "codecs/plain_image.h"
#include "codecs/registry.h"
#include "codecs/wrong_file.h"
#include "values/elements.h"
#include "values/text.h"

namespace sureload {
namespace {

// cv::ImreadModes.
constexpr int kColor = 1;
constexpr int kAnyDepth = 2;
constexpr int kAnyColor = 4;
constexpr int kIgnoreOrientation = 128;
constexpr int kRgb = 256;

// OpenCV rounds differently from Pillow, and goes to gray with its own weights.
Array FromInk(const Array& cmyk, bool gray) {
  const Shape& shape = cmyk.shape();
  Array out(DType::kUint8, gray ? Shape{shape[0], shape[1]} : Shape{shape[0], shape[1], 3});
  const auto ink = cmyk.values<std::uint8_t>();
  auto* to = out.values<std::uint8_t>().data();
  for (std::size_t at = 0; at < ink.size(); at += 4) {
    const int light = 255 - ink[at + 3];
    const auto channel = [&](int c) { return light - ((ink[at + c] * light) >> 8); };
    if (gray) *to++ = (channel(0) * 4899 + channel(1) * 9617 + channel(2) * 1868 + 8192) >> 14;
    for (int c = 2; !gray && c >= 0; --c) *to++ = channel(c);
  }
  return out;
}

Result<Array> ReadJpeg(Bytes bytes, int flags, const Limits& limits) {
  const int reduced = flags == kImreadUnchanged ? 0 : (flags >> 4) & 7;
  const int reduction = reduced == 0 ? 1 : 2 * (reduced & -reduced);
  const bool any = flags == kImreadUnchanged || ((flags & kAnyColor) != 0 && (flags & kColor) == 0);
  const bool gray = !any && (flags & kColor) == 0;
  const int components = CountJpegComponents(bytes);
  Color color = gray ? Color::kGray : Color::kBgr;
  if (components == 4 || (any && components == 1)) color = Color::kStored;
  auto part = DecodeJpegPart(bytes, {color, limits}, [&](const Shape&) {
    return PartRequest{.reduction = reduction, .gray_from_luma = gray};
  });
  if (!part.ok()) return part.fault();
  return components == 4 ? FromInk(part.value().pixels, gray) : part.value().pixels;
}

// From gray or RGB, with alpha.
Array ToBgra(const Array& image) {
  return PickChannels(image,
                      image.shape()[2] == 2 ? std::vector{0, 0, 0, 1} : std::vector{2, 1, 0, 3});
}

Array ToEightBits(const Array& image, int bits) {
  const Array narrow(DType::kUint8, image.shape());
  VisitScalar(image.dtype(), [&]<typename T>(T) {
    std::ranges::transform(
        Scalars<T>(image), narrow.values<std::uint8_t>().begin(), [&](T value) -> std::uint8_t {
          if constexpr (std::is_integral_v<T>) {
            return value >> std::max(bits - 8, 0);
          } else {
            return Widen(value) > 0 ? std::min<long double>(std::nearbyint(Widen(value)), 255) : 0;
          }
        });
  });
  return narrow;
}

Result<Array> ReadPng(Bytes bytes, int flags, const Limits& limits) {
  const bool gray = (flags & (kColor | kAnyColor)) == 0;
  auto result =
      DecodePng(bytes,
                flags == kImreadUnchanged ? PngExpansion::kAlpha
                                          : (gray ? PngExpansion::kGray : PngExpansion::kColors),
                limits);
  if (!result.ok()) return result;
  Array image = result.value();
  const std::int64_t channels = image.shape().size() == 3 ? image.shape()[2] : 1;
  if (flags == kImreadUnchanged && channels % 2 == 0) {
    image = ToBgra(image);
  } else {
    const bool stays_gray =
        gray || (channels == 1 && (flags == kImreadUnchanged || (flags & kColor) == 0));
    image = ConvertColor(image, stays_gray ? Color::kGray : Color::kBgr);
  }
  return (flags & kAnyDepth) != 0 || image.dtype() == DType::kUint8 ? image
                                                                    : ToEightBits(image, 16);
}

// The weights are OpenCV's.
Array GrayLikeOpenCv(const Array& bgr) {
  const Array gray(bgr.dtype(), {bgr.shape()[0], bgr.shape()[1]});
  VisitScalar(bgr.dtype(), [&]<typename T>(T) {
    const T* from = Scalars<T>(bgr).data();
    for (T& level : Scalars<T>(gray)) {
      const double exact =
          (3735.0 * Widen(from[0]) + 19235.0 * Widen(from[1]) + 9798.0 * Widen(from[2])) / 32768;
      level = Narrow<T>(std::is_integral_v<T> ? std::floor(exact + 0.5) : exact);
      from += 3;
    }
  });
  return gray;
}

// For the formats that some builds of OpenCV lack, we do what it would.
Result<Array> ReadWithoutOpenCv(const FileCodec& codec, const Array& file, int flags,
                                const Limits& limits) {
  const Result<PlainImage> read = ReadPlainImage(codec, file, limits);
  if (!read.ok()) return read.fault();
  auto [image, bits, orientation] = read.value();
  const std::int64_t channels = image.shape().size() == 3 ? image.shape()[2] : 1;
  if (channels > 4)
    return Fault{Reason::kUnsupported,
                 fmt::format("has {} bands, and OpenCV takes 4 at most", channels)};
  if (flags == kImreadUnchanged && channels % 2 == 0) return ToBgra(image);
  if ((flags & kAnyDepth) == 0 && image.dtype() != DType::kUint8) {
    if (&codec != &kPfmCodec && (bits == 0 || image.dtype() != DType::kUint16)) {
      return Fault{Reason::kUnsupported,
                   fmt::format("holds {}, which has no form in 8 bits; pass cv2.IMREAD_UNCHANGED",
                               Name(image.dtype()))};
    }
    image = ToEightBits(image, bits);
  }
  const bool color = flags != kImreadUnchanged && (flags & kColor) != 0;
  if (channels > 1 || color) image = ConvertColor(image, Color::kBgr);
  if (channels > 1 && (flags & (kColor | kAnyColor)) == 0) image = GrayLikeOpenCv(image);
  return Orient(image, (flags & kIgnoreOrientation) != 0 ? 1 : orientation);
}

// OpenCV passes over damage, so our own decoder has the first word.
Result<Array> ReadThroughOpenCv(const FileCodec& codec, const Array& file, int flags,
                                const Limits& limits) {
  Result<Array> own = Decode(file, "", {.color = Color::kStored}, limits);
  if (!own.ok() && own.fault().reason == Reason::kUnsupported) own = Decode(file, "", {}, limits);
  if (!own.ok()) return Fault{own.fault().reason, own.fault().message};
  if (const auto image = RunOpenCv(file.bytes(), flags)) return *image;
  return Fault{Reason::kUnsupported,
               fmt::format("is a {} file of a kind that OpenCV does not decode", codec.name)};
}

}  // namespace

Result<Array> DecodeLikeImread(const Array& file, int flags, const Limits& limits) {
  const Bytes bytes = file.bytes();
  if (!IsImage(bytes) && Sniff(bytes) != &kPfmCodec) return DescribeWrongFile(bytes, "an image");
  const FileCodec& codec = *Sniff(bytes);
  const bool rgb = flags != kImreadUnchanged && (flags & kRgb) != 0;
  if (rgb) flags |= kColor;
  const bool in_every_opencv = ListsWord("BMP JPEG PNG PNM TIFF", codec.name);
  // OpenCV delivers unset memory for a TIFF whose deep bands lie one after the other.
  constexpr int kBitsTag = 258;
  constexpr int kBandsTag = 277;
  constexpr int kPlanarTag = 284;
  const bool deep_planes = &codec == &kTiffCodec && (flags & kAnyDepth) != 0 &&
                           FindTiffTag(bytes, kPlanarTag) == 2 &&
                           FindTiffTag(bytes, kBandsTag) > 1 && FindTiffTag(bytes, kBitsTag) > 8;
  if (!in_every_opencv || deep_planes) {
    const Result<Array> own = ReadWithoutOpenCv(codec, file, flags, limits);
    return own.ok() && rgb ? PickChannels(own.value(), {2, 1, 0}) : own;
  }
  const int upright_as_stored =
      flags == kImreadUnchanged ? flags
                                : (flags & (kColor | kAnyDepth | kAnyColor)) | kIgnoreOrientation;
  Result<Array> result = &codec == &kJpegCodec ? ReadJpeg(bytes, flags, limits)
                         : &codec == &kPngCodec
                             ? ReadPng(bytes, flags, limits)
                             : ReadThroughOpenCv(codec, file, upright_as_stored, limits);
  if (!result.ok()) return result;
  const Array image = rgb ? PickChannels(result.value(), {2, 1, 0}) : result.value();
  return (flags & kIgnoreOrientation) != 0 ? image : Orient(image, ReadOrientation(codec, bytes));
}

}  // namespace sureload
