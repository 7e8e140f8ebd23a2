#include "codecs/pixels.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "codecs/exif.h"
#include "values/elements.h"

namespace sureload {
namespace {

template <typename T>
T Luma(const T* rgb) {
  if constexpr (std::is_integral_v<T> && sizeof(T) <= 4) {
    return static_cast<T>((std::int64_t{rgb[0]} * 19595 + std::int64_t{rgb[1]} * 38470 +
                           std::int64_t{rgb[2]} * 7471 + 0x8000) >>
                          16);
  } else {
    const auto at = [&](int c) { return static_cast<double>(Widen(rgb[c])); };
    return Narrow<T>(0.299 * at(0) + 0.587 * at(1) + 0.114 * at(2));
  }
}

// Pillow has no mode for deep colours, and reads their high bytes. Deep gray it keeps, and clips.
Array NarrowAsPillow(const Array& image) {
  if (image.dtype() == DType::kUint8) return image;
  const bool deep_colors = image.dtype() == DType::kUint16 && image.shape().size() == 3;
  Array out(DType::kUint8, image.shape());
  VisitScalar(image.dtype(), [&]<typename T>(T) {
    std::ranges::transform(Scalars<T>(image), out.values<std::uint8_t>().begin(), [&](T value) {
      const double level = static_cast<double>(Widen(value)) / (deep_colors ? 256 : 1);
      return static_cast<std::uint8_t>(level > 0 ? std::min(level, 255.0) : 0);
    });
  });
  return out;
}

}  // namespace

Array ConvertColor(const Array& image, Color color) {
  if (color == Color::kRgb8) return ConvertColor(NarrowAsPillow(image), Color::kRgb);
  const Shape& shape = image.shape();
  const std::int64_t channels = shape.size() == 3 ? shape[2] : 1;
  if (color == Color::kStored || (color == Color::kRgb && channels == 3) ||
      (color == Color::kGray && shape.size() == 2)) {
    return image;
  }
  const std::int64_t pixels = shape[0] * shape[1];
  Array out(image.dtype(),
            color == Color::kGray ? Shape{shape[0], shape[1]} : Shape{shape[0], shape[1], 3});
  VisitScalar(image.dtype(), [&]<typename T>(T) {
    const T* from = Scalars<T>(image).data();
    T* to = Scalars<T>(out).data();
    if (color == Color::kGray) {
      for (std::int64_t i = 0; i < pixels; ++i, from += channels)
        to[i] = channels < 3 ? *from : Luma(from);
      return;
    }
    const int green = channels < 3 ? 0 : 1;
    const int first = color == Color::kBgr ? 2 * green : 0;
    for (std::int64_t i = 0; i < pixels; ++i, from += channels, to += 3) {
      to[0] = from[first];
      to[1] = from[green];
      to[2] = from[2 * green - first];
    }
  });
  return out;
}

Array PickChannels(const Array& image, const std::vector<int>& channels) {
  const Shape& shape = image.shape();
  Array out(image.dtype(), {shape[0], shape[1], std::ssize(channels)});
  VisitScalar(image.dtype(), [&]<typename T>(T) {
    const std::span<T> from = Scalars<T>(image);
    T* to = Scalars<T>(out).data();
    for (std::size_t at = 0; at < from.size(); at += shape[2]) {
      for (const int channel : channels) *to++ = from[at + channel];
    }
  });
  return out;
}

Array WithoutLoneChannel(const Array& image) {
  const Shape& shape = image.shape();
  return shape[2] == 1 ? image.View(image.dtype(), {shape[0], shape[1]}) : image;
}

Array ApplyPalette(const Array& ids, Palette palette) {
  Array out(DType::kUint8, {ids.shape()[0], ids.shape()[1], 3});
  const std::size_t channels = ids.shape().size() == 3 ? ids.shape()[2] : 1;
  const auto apply = [&]<typename T>(std::span<T> from) {
    palette.resize(std::size_t{1} << (8 * sizeof(T)));
    std::byte* to = out.bytes().data();
    for (std::size_t at = 0; at < from.size(); at += channels, to += 3)
      std::memcpy(to, palette[from[at]].data(), 3);
  };
  ids.dtype() == DType::kUint8 ? apply(ids.values<std::uint8_t>())
                               : apply(ids.values<std::uint16_t>());
  return out;
}

void YccToRgb(const Array& image, int bits) {
  const double middle = std::ldexp(1, bits - 1);
  VisitScalar(image.dtype(), [&]<typename T>(T) {
    if constexpr (std::is_unsigned_v<T>) {
      const auto level = [&](double value) {
        return static_cast<T>(std::clamp(std::floor(value + 0.5), 0.0, 2 * middle - 1));
      };
      const std::span<T> values = Scalars<T>(image);
      for (std::size_t at = 0; at < values.size(); at += image.shape().back()) {
        const double luma = values[at];
        const double blue = values[at + 1] - middle;
        const double red = values[at + 2] - middle;
        values[at] = level(luma + 1.402 * red);
        values[at + 1] = level(luma - (0.114 * 1.772 * blue + 0.299 * 1.402 * red) / 0.587);
        values[at + 2] = level(luma + 1.772 * blue);
      }
    }
  });
}

Array Stretch(const Array& image, std::uint32_t white) {
  Array out(image.dtype(), image.shape());
  VisitScalar(image.dtype(), [&]<typename T>(T) {
    if constexpr (std::is_unsigned_v<T> && sizeof(T) <= 4) {
      // In Pillow's order, and with its ties to even.
      std::ranges::transform(Scalars<T>(image), Scalars<T>(out).begin(), [&](double value) {
        return static_cast<T>(std::rint(value / white * std::numeric_limits<T>::max()));
      });
    }
  });
  return out;
}

Array Orient(const Array& image, int orientation) {
  if (orientation < 2 || orientation > 8) return image;
  const std::int64_t height = image.shape()[0];
  const std::int64_t width = image.shape()[1];
  const bool transposed = orientation >= 5;
  const bool mirror_x = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool mirror_y =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Shape shape = image.shape();
  if (transposed) std::swap(shape[0], shape[1]);
  Array out(image.dtype(), shape);
  const std::size_t pixel = image.bytes().size() / (height * width);
  const std::byte* from = image.bytes().data();
  std::byte* to = out.bytes().data();
  for (std::int64_t row = 0; row < shape[0]; ++row) {
    if (orientation == 4) {
      to = std::copy_n(from + (height - 1 - row) * width * pixel, width * pixel, to);
      continue;
    }
    for (std::int64_t column = 0; column < shape[1]; ++column, to += pixel) {
      const std::int64_t y = transposed ? column : row;
      const std::int64_t x = transposed ? row : column;
      const std::int64_t at =
          (mirror_y ? height - 1 - y : y) * width + (mirror_x ? width - 1 - x : x);
      std::memcpy(to, from + at * pixel, pixel);
    }
  }
  return out;
}

Decoded AsAskedFor(Result<Array> image, const FileCodec& codec, Bytes file, const Field& field) {
  if (image.ok() || image.fault().remains) {
    Array& pixels = image.ok() ? image.value() : *image.fault().remains;
    pixels = ConvertColor(pixels, field.color);
    if (field.exif == Exif::kApply) pixels = Orient(pixels, ReadOrientation(codec, file));
  }
  return Decoded::Only(std::move(image));
}

}  // namespace sureload
