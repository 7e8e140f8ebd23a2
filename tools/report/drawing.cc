#include "tools/report/drawing.h"

#include <png.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <utility>

#include "loader/checks/scan.h"
#include "values/elements.h"

namespace sureload {
namespace {

using Rgb = std::array<std::uint8_t, 3>;
constexpr Rgb kRed = {226, 40, 40};
constexpr Rgb kGray = {130, 142, 156};
constexpr Rgb kPaper = {244, 246, 248};
constexpr std::int64_t kWidth = 256;
constexpr std::int64_t kHeight = 192;

struct Canvas {
  std::int64_t height;
  std::int64_t width;
  std::vector<Rgb> pixels = std::vector<Rgb>(height * width, kPaper);

  void Box(std::int64_t top, std::int64_t left, std::int64_t rows, std::int64_t columns,
           Rgb color) {
    for (std::int64_t y = std::max<std::int64_t>(top, 0); y < std::min(top + rows, height); ++y) {
      for (std::int64_t x = std::max<std::int64_t>(left, 0); x < std::min(left + columns, width);
           ++x)
        pixels[y * width + x] = color;
    }
  }

  [[nodiscard]] std::string Encode() const {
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
};

double At(const Array& array, std::int64_t index) {
  return VisitScalar(array.dtype(), [&]<typename T>(T) {
    return static_cast<double>(Widen(Scalars<T>(array)[index]));
  });
}

}  // namespace

std::string DrawImage(const Array& image, const std::vector<bool>& bad) {
  const std::int64_t height = image.shape()[0];
  const std::int64_t width = image.shape()[1];
  const std::int64_t channels = image.shape().size() == 3 ? image.shape()[2] : 1;
  const double scale = std::min({1.0, double{kHeight} / static_cast<double>(height),
                                 double{kWidth} / static_cast<double>(width)});
  const auto scaled = [&](std::int64_t size) {
    return std::max<std::int64_t>(std::llround(static_cast<double>(size) * scale), 1);
  };
  Canvas canvas{scaled(height), scaled(width)};
  // Class ids and depths would all look black.
  Extent extent = image.dtype() == DType::kUint8 && channels >= 3 ? Extent{0, 255} : Measure(image);
  if (extent.max <= extent.min) extent = {0, 255};
  for (std::int64_t i = 0; i < std::ssize(canvas.pixels); ++i) {
    const std::int64_t from =
        i / canvas.width * height / canvas.height * width + i % canvas.width * width / canvas.width;
    for (std::int64_t c = 0; c < 3; ++c) {
      const double level = (At(image, from * channels + (channels >= 3 ? c : 0)) - extent.min) /
                           (extent.max - extent.min);
      canvas.pixels[i].at(c) =
          std::isfinite(level)
              ? static_cast<std::uint8_t>(std::lround(255 * std::clamp(level, 0.0, 1.0)))
              : 0;
    }
  }
  for (std::int64_t i = 0; i < std::ssize(bad); ++i) {
    if (bad[i])
      canvas.Box(i / channels / width * canvas.height / height,
                 i / channels % width * canvas.width / width, 2, 2, kRed);
  }
  return canvas.Encode();
}

std::string DrawCloud(const Array& points, const std::vector<bool>& bad_rows) {
  constexpr std::int64_t kStrip = 14;
  constexpr std::int64_t kMap = kHeight - kStrip - 6;
  const std::int64_t rows = points.shape()[0];
  const auto place = [&](std::int64_t row) {
    return std::pair(At(points, row * points.shape()[1]), At(points, row * points.shape()[1] + 1));
  };
  std::array<Extent, 2> extent;
  for (std::int64_t row = 0; row < rows; ++row) {
    const auto [x, y] = place(row);
    if (bad_rows[row] || !std::isfinite(x + y)) continue;
    extent[0].Add({x, x});
    extent[1].Add({y, y});
  }
  const double scale =
      std::min(kWidth / (extent[0].max - extent[0].min), kMap / (extent[1].max - extent[1].min));
  const auto pixel = [&](double value, const Extent& axis, std::int64_t size) {
    const double offset = (value - (axis.min + axis.max) / 2) * scale;
    return std::clamp<std::int64_t>(
        size / 2 + (std::isnan(offset) ? 0 : std::llround(std::clamp(offset, -1e3, 1e3))), 1,
        size - 2);
  };
  Canvas canvas{kHeight, kWidth};
  canvas.Box(kHeight - kStrip, 0, kStrip, kWidth, kGray);
  for (const bool bad : {false, true}) {
    // A row with no coordinates is shown where the last good one was, as scanners go in order.
    std::pair<double, double> last = {0, 0};
    for (std::int64_t row = 0; row < rows; ++row) {
      const auto here = place(row);
      const bool placed = std::isfinite(here.first + here.second);
      if (placed && !bad_rows[row]) last = here;
      if (bad_rows[row] != bad) continue;
      const auto [x, y] = placed ? here : last;
      const std::int64_t size = bad ? 5 : 1;
      canvas.Box(kMap - pixel(y, extent[1], kMap) - size / 2,
                 pixel(x, extent[0], kWidth) - size / 2, size, size, bad ? kRed : kGray);
      if (bad)
        canvas.Box(kHeight - kStrip, std::min(row * kWidth / rows, kWidth - 2), kStrip, 2, kRed);
    }
  }
  return canvas.Encode();
}

}  // namespace sureload
