#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "loader/transforms/resample.h"

namespace sureload {
namespace {

// Draws runs of the canvas's pixels. kChannels is 0 for any number.
template <typename T, std::int64_t kChannels>
class TurnedSampler {
 public:
  TurnedSampler(const Array& image, const Motion& motion, Interpolation interpolation)
      : pixels_(Scalars<const T>(image).data()),
        width_(image.shape()[1]),
        channels_(image.shape().size() == 3 ? image.shape()[2] : 1),
        source_(motion.readable()),
        back_(motion.map().Inverse()),
        interpolation_(interpolation),
        across_{{interpolation == Interpolation::kBicubic, std::max(motion.shrink().x, 1.0)}},
        down_{{interpolation == Interpolation::kBicubic, std::max(motion.shrink().y, 1.0)}} {}

  void Draw(std::int64_t y, std::int64_t from, std::int64_t to, T* out) {
    const Point start = back_({static_cast<double>(from) + 0.5, static_cast<double>(y) + 0.5});
    if (interpolation_ == Interpolation::kNearest) return Nearest(start, to - from, out);
    if constexpr (std::is_same_v<T, std::uint8_t>) {
      if (across_.filter.support() == 1 && down_.filter.support() == 1)
        return Bilinear(start, to - from, out);
    }
    for (std::int64_t i = 0; i < to - from; ++i) {
      const auto steps = static_cast<double>(i);
      Filtered({start.x + steps * back_.xx, start.y + steps * back_.yx}, out + i * channels());
    }
  }

 private:
  using Sum = std::conditional_t<sizeof(T) == 1, float, double>;

  struct AxisFilter {
    Filter filter;
    std::int64_t first = 0;
    std::vector<Sum> weights;

    // Returns the sum of the weights.
    Sum Aim(double center, std::int64_t low, std::int64_t size) {
      const auto edge = [&](double offset) {
        // NOLINTNEXTLINE(bugprone-incorrect-roundings): negative edges are clamped.
        return static_cast<std::int64_t>(center + offset + 0.5);
      };
      first = std::clamp(edge(-filter.support()), low, low + size - 1);
      weights.resize(std::clamp(edge(filter.support()), first + 1, low + size) - first);
      Sum sum = 0;
      double distance = static_cast<double>(first) + 0.5 - center;
      for (Sum& weight : weights) sum += weight = static_cast<Sum>(filter(distance++));
      return sum;
    }
  };

  // Places have 32 bits of fraction.
  static std::int64_t Fixed(double place) { return static_cast<std::int64_t>(place * 0x1p32); }

  [[nodiscard]] std::int64_t channels() const { return kChannels > 0 ? kChannels : channels_; }

  [[nodiscard]] bool MayRead(std::int64_t x, std::int64_t y) const {
    return x >> 32 >= source_.left && x >> 32 < source_.left + source_.width &&
           y >> 32 >= source_.top && y >> 32 < source_.top + source_.height;
  }

  // The pixel at a place, or the nearest that may be read. It holds copies, which a store of bytes
  // cannot be suspected of changing.
  [[nodiscard]] auto Finder() const {
    return [pixels = pixels_, width = width_, step = channels(), source = source_](std::int64_t x,
                                                                                   std::int64_t y) {
      return pixels + (std::clamp(y, source.top, source.top + source.height - 1) * width +
                       std::clamp(x, source.left, source.left + source.width - 1)) *
                          (kChannels > 0 ? kChannels : step);
    };
  }

  void Nearest(Point start, std::int64_t count, T* out) const {
    const auto at = Finder();
    const std::int64_t step = channels();
    const std::int64_t dx = Fixed(back_.xx);
    const std::int64_t dy = Fixed(back_.yx);
    std::int64_t x = Fixed(start.x + kNudge);
    std::int64_t y = Fixed(start.y + kNudge);
    // Between two ends that may be read, all may.
    if (MayRead(x, y) && MayRead(x + (count - 1) * dx, y + (count - 1) * dy)) {
      const T* const pixels = pixels_;
      const std::int64_t width = width_;
      if (dx == Fixed(1) && dy == 0)
        return void(std::copy_n(at(x >> 32, y >> 32), count * step, out));
      for (; count > 0; --count, x += dx, y += dy, out += step)
        std::memcpy(out, pixels + ((y >> 32) * width + (x >> 32)) * step, step * sizeof(T));
    }
    for (; count > 0; --count, x += dx, y += dy) {
      const T* pixel = at(x >> 32, y >> 32);
      for (std::int64_t c = 0; c < step; ++c) *out++ = pixel[c];
    }
  }

  void Bilinear(Point start, std::int64_t count, T* out) const {
    constexpr int kBits = 11;
    const auto at = Finder();
    const std::int64_t step = channels();
    const std::int64_t dx = Fixed(back_.xx);
    const std::int64_t dy = Fixed(back_.yx);
    std::int64_t x = Fixed(start.x - 0.5);
    std::int64_t y = Fixed(start.y - 0.5);
    const auto mix = [](int a, int b, std::int64_t place) {
      return (a << kBits) + (b - a) * static_cast<int>((place & 0xffffffff) >> (32 - kBits));
    };
    for (; count > 0; --count, x += dx, y += dy) {
      const std::array corners = {at(x >> 32, y >> 32), at((x >> 32) + 1, y >> 32),
                                  at(x >> 32, (y >> 32) + 1), at((x >> 32) + 1, (y >> 32) + 1)};
      for (std::int64_t c = 0; c < step; ++c) {
        const int sum =
            mix(mix(corners[0][c], corners[1][c], x), mix(corners[2][c], corners[3][c], x), y);
        *out++ = static_cast<T>((sum + (1 << (2 * kBits - 1))) >> (2 * kBits));
      }
    }
  }

  // Taps with no weight are passed over, since zero times NaN would spread it.
  void Filtered(Point place, T* out) {
    const Sum total = across_.Aim(place.x, source_.left, source_.width) *
                      down_.Aim(place.y, source_.top, source_.height);
    const T* corner = pixels_ + (down_.first * width_ + across_.first) * channels();
    constexpr std::int64_t kAtOnce = std::max<std::int64_t>(kChannels, 1);
    for (std::int64_t first = 0; first < channels(); first += kAtOnce) {
      std::array<Sum, kAtOnce> sums{};
      const T* row = corner + first;
      for (const Sum down : down_.weights) {
        for (std::int64_t k = 0; k < std::ssize(across_.weights); ++k) {
          const Sum weight = down * across_.weights[k];
          for (std::int64_t c = 0; c < kAtOnce && (std::is_integral_v<T> || weight != 0); ++c)
            sums[c] += weight * static_cast<Sum>(Widen(row[k * channels() + c]));
        }
        row += width_ * channels();
      }
      for (std::int64_t c = 0; c < kAtOnce; ++c) out[first + c] = ToElement<T>(sums[c] / total);
    }
  }

  const T* pixels_;
  std::int64_t width_;
  std::int64_t channels_;
  Region source_;
  Matrix back_;
  Interpolation interpolation_;
  AxisFilter across_;
  AxisFilter down_;
};

template <typename T, std::int64_t kChannels>
void DrawTurned(const Array& image, const Motion& motion, Interpolation interpolation,
                std::span<const double> background, const Array& out) {
  const auto stride = static_cast<std::int64_t>(out.size()) / motion.height();
  const std::int64_t channels = stride / motion.width();
  std::vector<T> blank(stride);
  for (std::int64_t i = 0; i < stride; ++i)
    blank[i] = Narrow<T>(background[i % channels % background.size()]);
  TurnedSampler<T, kChannels> sampler(image, motion, interpolation);
  const Region source = motion.readable();
  for (std::int64_t y = 0; y < motion.height(); ++y) {
    T* row = &Scalars<T>(out)[y * stride];
    std::ranges::copy(blank, row);
    if (const auto [from, to] = motion.Shown(y); from < to && source.height > 0 && source.width > 0)
      sampler.Draw(y, from, to, row + from * channels);
  }
}

}  // namespace

Array ResampleTurned(const Array& image, const Motion& motion, Interpolation interpolation,
                     std::span<const double> background) {
  Shape shape = image.shape();
  const std::int64_t channels = shape.size() == 3 ? shape[2] : 1;
  shape[0] = motion.height();
  shape[1] = motion.width();
  Array out(image.dtype(), shape);
  VisitScalar(image.dtype(), [&]<typename T>(T) {
    auto draw = DrawTurned<T, 0>;
    if constexpr (std::is_same_v<T, std::uint8_t>) {
      if (channels == 1) draw = DrawTurned<T, 1>;
      if (channels == 3) draw = DrawTurned<T, 3>;
    }
    draw(image, motion, interpolation, background, out);
  });
  return out;
}

}  // namespace sureload
