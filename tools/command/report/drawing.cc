#include "tools/command/report/drawing.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <utility>

#include "loader/checks/scan.h"
#include "tools/command/report/bitmap.h"

namespace sureload {
namespace {

constexpr Rgb kRed = {226, 40, 40};
constexpr Rgb kGray = {130, 142, 156};
constexpr std::int64_t kWidth = 256;
constexpr std::int64_t kHeight = 192;

}  // namespace

std::string DrawImage(const Array& image, const std::vector<bool>& bad) {
  const std::int64_t height = image.shape()[0];
  const std::int64_t width = image.shape()[1];
  const std::int64_t channels = image.shape().size() == 3 ? image.shape()[2] : 1;
  Bitmap canvas = Bitmap::Of(image, kHeight, kWidth);
  for (std::int64_t i = 0; i < std::ssize(bad); ++i) {
    if (bad[i])
      canvas.Paint(i / channels / width * canvas.height / height,
                   i / channels % width * canvas.width / width, 2, 2, kRed);
  }
  return canvas.Encode();
}

std::string DrawCloud(const Array& points, const std::vector<bool>& bad_rows) {
  constexpr std::int64_t kStrip = 14;
  constexpr std::int64_t kMap = kHeight - kStrip - 6;
  const std::int64_t rows = points.shape()[0];
  const auto place = [&](std::int64_t row) {
    return std::pair(NumberAt(points, row * points.shape()[1]),
                     NumberAt(points, row * points.shape()[1] + 1));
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
  Bitmap canvas{kHeight, kWidth};
  canvas.Paint(kHeight - kStrip, 0, kStrip, kWidth, kGray);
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
      canvas.Paint(kMap - pixel(y, extent[1], kMap) - size / 2,
                   pixel(x, extent[0], kWidth) - size / 2, size, size, bad ? kRed : kGray);
      if (bad)
        canvas.Paint(kHeight - kStrip, std::min(row * kWidth / rows, kWidth - 2), kStrip, 2, kRed);
    }
  }
  return canvas.Encode();
}

}  // namespace sureload
