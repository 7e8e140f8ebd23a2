#include "loader/transforms/resample.h"

#include <algorithm>
#include <cmath>

#include "values/elements.h"

namespace sureload {
namespace {

template <typename T>
void Gather(const T* from, std::int64_t stride, std::int64_t channels, const WarpTaps& taps,
            const Region& region, T* to, std::int64_t gap) {
  for (const std::int64_t y : taps.rows.first) {
    const T* row = from + (y - region.top) * stride;
    if (channels == 1) {
      for (const std::int64_t x : taps.columns.first) *to++ = row[x - region.left];
    } else {
      for (const std::int64_t x : taps.columns.first) {
        for (std::int64_t c = 0; c < channels; ++c) *to++ = row[(x - region.left) * channels + c];
      }
    }
    to += gap;
  }
}

// Taps with no weight are passed over, since zero times NaN would spread it.
template <typename T>
void Blend(const T* from, std::int64_t stride, std::int64_t channels, const WarpTaps& taps,
           const Region& region, T* to, std::int64_t gap) {
  const Region read = taps.Footprint();
  std::vector<double> row(read.width * channels);
  for (std::int64_t y = 0; y < taps.rows.size(); ++y) {
    std::ranges::fill(row, 0);
    for (std::int64_t k = 0; k < taps.rows.count; ++k) {
      const double weight = taps.rows.weights[y * taps.rows.count + k];
      const T* source = from + (taps.rows.first[y] + k - region.top) * stride +
                        (read.left - region.left) * channels;
      for (std::size_t i = 0; weight != 0 && i < row.size(); ++i)
        row[i] += weight * static_cast<double>(Widen(source[i]));
    }
    for (std::int64_t x = 0; x < taps.columns.size(); ++x) {
      for (std::int64_t c = 0; c < channels; ++c) {
        double sum = 0;
        for (std::int64_t k = 0; k < taps.columns.count; ++k) {
          const double weight = taps.columns.weights[x * taps.columns.count + k];
          if (weight != 0)
            sum += weight * row[(taps.columns.first[x] + k - read.left) * channels + c];
        }
        *to++ = ToElement<T>(sum);
      }
    }
    to += gap;
  }
}

}  // namespace

Array Resample(const Array& image, const Region& region, const WarpTaps& taps, const Motion& motion,
               double background) {
  Shape shape = image.shape();
  const std::int64_t channels = shape.size() == 3 ? shape[2] : 1;
  shape[0] = motion.height();
  shape[1] = motion.width();
  Array out(image.dtype(), shape);
  const Region& shown = taps.shown;
  if (shown.height < shape[0] || shown.width < shape[1]) Fill(out, background);
  if (shown.height == 0) return out;
  VisitScalar(image.dtype(), [&]<typename T>(T) {
    const auto apply = taps.rows.count == 1 && taps.columns.count == 1 ? Gather<T> : Blend<T>;
    apply(Scalars<T>(image).data(), region.width * channels, channels, taps, region,
          &Scalars<T>(out)[(shown.top * shape[1] + shown.left) * channels],
          (shape[1] - shown.width) * channels);
  });
  return out;
}

}  // namespace sureload
