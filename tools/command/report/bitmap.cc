#include "tools/command/report/bitmap.h"

#include <png.h>

#include <algorithm>
#include <boost/archive/iterators/base64_from_binary.hpp>
#include <boost/archive/iterators/transform_width.hpp>
#include <cmath>

#include "loader/checks/scan.h"
#include "values/elements.h"

namespace sureload {

Bitmap Bitmap::Of(const Array& image, std::int64_t most_rows, std::int64_t most_columns) {
  const std::int64_t height = image.shape()[0];
  const std::int64_t width = image.shape()[1];
  const std::int64_t channels = image.shape().size() == 3 ? image.shape()[2] : 1;
  const double scale = std::min({1.0, static_cast<double>(most_rows) / static_cast<double>(height),
                                 static_cast<double>(most_columns) / static_cast<double>(width)});
  const auto scaled = [&](std::int64_t size) {
    return std::max<std::int64_t>(std::llround(static_cast<double>(size) * scale), 1);
  };
  Bitmap canvas{scaled(height), scaled(width)};
  // Class ids and depths would all look black.
  Extent extent = image.dtype() == DType::kUint8 && channels >= 3 ? Extent{0, 255} : Measure(image);
  if (extent.max <= extent.min) extent = {0, 255};
  for (std::int64_t i = 0; i < std::ssize(canvas.pixels); ++i) {
    const std::int64_t from = canvas.PlaceIn(image, i);
    for (std::int64_t c = 0; c < 3; ++c) {
      const double level =
          (NumberAt(image, from * channels + (channels >= 3 ? c : 0)) - extent.min) /
          (extent.max - extent.min);
      canvas.pixels[i].at(c) =
          std::isfinite(level)
              ? static_cast<std::uint8_t>(std::lround(255 * std::clamp(level, 0.0, 1.0)))
              : 0;
    }
  }
  return canvas;
}

std::int64_t Bitmap::PlaceIn(const Array& image, std::int64_t index) const {
  const Shape& shape = image.shape();
  return index / width * shape[0] / height * shape[1] + index % width * shape[1] / width;
}

void Bitmap::Paint(std::int64_t top, std::int64_t left, std::int64_t rows, std::int64_t columns,
                   Rgb color) {
  for (std::int64_t y = std::max<std::int64_t>(top, 0); y < std::min(top + rows, height); ++y) {
    for (std::int64_t x = std::max<std::int64_t>(left, 0); x < std::min(left + columns, width); ++x)
      pixels[y * width + x] = color;
  }
}

std::string Bitmap::Encode() const {
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(width),
                  .height = static_cast<png_uint_32>(height),
                  .format = PNG_FORMAT_RGB};
  std::string png(4 * pixels.size() + 4096, '\0');
  std::size_t size = png.size();
  if (png_image_write_to_memory(&image, png.data(), &size, 0, pixels.data(), 0, nullptr) == 0)
    throw std::bad_alloc();
  png.resize(size);
  return png;
}

double NumberAt(const Array& array, std::int64_t index) {
  return VisitScalar(array.dtype(), [&]<typename T>(T) {
    return static_cast<double>(Widen(Scalars<T>(array)[index]));
  });
}

std::string Base64(std::string_view bytes) {
  namespace iterators = boost::archive::iterators;
  using Digits = iterators::base64_from_binary<iterators::transform_width<const char*, 6, 8>>;
  std::string text(Digits(bytes.begin()), Digits(bytes.end()));
  text.append((4 - text.size() % 4) % 4, '=');
  return text;
}

}  // namespace sureload
