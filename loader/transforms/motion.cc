#include "loader/transforms/motion.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace sureload {
namespace {

double Real(std::int64_t value) { return static_cast<double>(value); }

// The pixels whose centres lie in [from, to), among `size`.
std::pair<std::int64_t, std::int64_t> PixelsBetween(double from, double to, std::int64_t size) {
  const auto edge = [&](double place) {
    return static_cast<std::int64_t>(std::clamp(std::ceil(place - 0.5 - kNudge), 0.0, Real(size)));
  };
  return {edge(from), std::max(edge(from), edge(to))};
}

}  // namespace

std::int64_t RoundToEven(double value) { return static_cast<std::int64_t>(std::nearbyint(value)); }

Motion::Motion(std::int64_t height, std::int64_t width)
    : height_(height), width_(width), frames_{{Matrix(), bounds()}}, readable_(bounds()) {}

Box Motion::bounds() const { return {0, 0, Real(width_), Real(height_)}; }

void Motion::Reframe(const Region& region) {
  only_crops_ &= std::min(region.top, region.left) >= 0 && region.top + region.height <= height_ &&
                 region.left + region.width <= width_;
  map_ = map_.Then(Matrix::Shift(-Real(region.left), -Real(region.top)));
  height_ = region.height;
  width_ = region.width;
  frames_.push_back({map_, bounds()});
  if (!resampled_) readable_ = readable_.Within(map_.Inverse().Around(bounds().corners()));
}

void Motion::Stretch(std::int64_t rows, std::int64_t columns) {
  if (rows == height_ && columns == width_) return;
  resized_ = map_ =
      map_.Then(Matrix::Stretch(Real(columns) / Real(width_), Real(rows) / Real(height_)));
  shrink_ = {shrink_.x * Real(width_) / Real(columns), shrink_.y * Real(height_) / Real(rows)};
  height_ = rows;
  width_ = columns;
  resampled_ = true;
  only_crops_ = false;
}

void Motion::Cut(const Region& region) {
  Reframe(region);
  sized_ = true;
}

void Motion::Resize(std::int64_t rows, std::int64_t columns) {
  Stretch(std::max<std::int64_t>(rows, 1), std::max<std::int64_t>(columns, 1));
  sized_ = true;
}

void Motion::Pad(std::int64_t left, std::int64_t top, std::int64_t right, std::int64_t bottom) {
  Reframe({-top, -left, height_ + top + bottom, width_ + left + right});
}

void Motion::Scale(double factor) {
  // Far beyond the limit on pixels, which then refuses it.
  constexpr double kLongest = 1e9;
  const auto scaled = [&](std::int64_t side) {
    return RoundToEven(std::clamp(Real(side) * factor, 1.0, kLongest));
  };
  Stretch(scaled(height_), scaled(width_));
}

void Motion::FlipColumns() {
  map_ = map_.Then({.xx = -1, .dx = Real(width_)});
  only_crops_ = false;
}

void Motion::FlipRows() {
  map_ = map_.Then({.yy = -1, .dy = Real(height_)});
  only_crops_ = false;
}

void Motion::Turn(const Pose& pose) {
  const auto radians = [](double degrees) { return degrees * std::numbers::pi / 180; };
  const double cosine = std::cos(radians(pose.angle)) * pose.scale;
  const double sine = std::sin(radians(pose.angle)) * pose.scale;
  const Point center = pose.center.value_or(Point{Real(width_) / 2, Real(height_) / 2});
  map_ = map_.Then(Matrix::Shift(-center.x, -center.y))
             .Then({.xy = -std::tan(radians(pose.shear.x))})
             .Then({.yx = -std::tan(radians(pose.shear.y))})
             .Then({cosine, -sine, center.x + pose.shift.x, sine, cosine, center.y + pose.shift.y});
  frames_.push_back({map_, bounds()});
  resampled_ = true;
  only_crops_ = false;
}

Region Motion::PlaceAtRandom(std::int64_t rows, std::int64_t columns, Random& random) const {
  // A share of the room, and not a remainder, so that fields of different sizes stay aligned.
  const auto offset = [&](std::int64_t room) {
    return static_cast<std::int64_t>(random.Uniform(0, Real(room + 1)));
  };
  return {offset(height_ - rows), offset(width_ - columns), rows, columns};
}

Motion Motion::For(std::int64_t rows, std::int64_t columns) const {
  const Box own{0, 0, Real(columns), Real(rows)};
  const Box& source = frames_[0].bounds;
  if (own == source) return *this;
  const Point ratio{own.right / source.right, own.bottom / source.bottom};
  const Matrix to_source = Matrix::Stretch(1 / ratio.x, 1 / ratio.y);
  Motion other = *this;
  other.map_ = to_source.Then(map_);
  for (Frame& frame : other.frames_) frame.from_source = to_source.Then(frame.from_source);
  other.frames_[0] = {Matrix(), own};
  other.readable_ = {readable_.left * ratio.x, readable_.top * ratio.y, readable_.right * ratio.x,
                     readable_.bottom * ratio.y};
  other.shrink_ = {shrink_.x * ratio.x, shrink_.y * ratio.y};
  if (!sized_)
    other.Resize(RoundToEven(Real(height_) * ratio.y), RoundToEven(Real(width_) * ratio.x));
  return other;
}

Region Motion::readable() const {
  const auto low = [](double edge) { return static_cast<std::int64_t>(std::floor(edge + kNudge)); };
  const auto high = [](double edge) { return static_cast<std::int64_t>(std::ceil(edge - kNudge)); };
  const std::int64_t top = low(readable_.top);
  const std::int64_t left = low(readable_.left);
  return {top, left, std::max<std::int64_t>(high(readable_.bottom) - top, 0),
          std::max<std::int64_t>(high(readable_.right) - left, 0)};
}

bool Motion::aligned() const {
  return std::ranges::all_of(frames_, &Matrix::aligned, &Frame::from_source);
}

std::pair<std::int64_t, std::int64_t> Motion::Shown(std::int64_t row) const {
  double from = 0;
  double to = Real(width_);
  // Keeps the x for which start + slope * x is within [0, size).
  const auto narrow = [&](double start, double slope, double size) {
    if (std::fabs(slope) < 1e-12) {
      if (start + kNudge < 0 || start + kNudge >= size) to = 0;
      return;
    }
    from = std::max(from, ((slope > 0 ? 0 : size) - start) / slope);
    to = std::min(to, ((slope > 0 ? size : 0) - start) / slope);
  };
  const Matrix to_source = map_.Inverse();
  for (const Frame& frame : frames_) {
    const Matrix back = to_source.Then(frame.from_source);
    const Point start = back({0, Real(row) + 0.5});
    narrow(start.x, back.xx, frame.bounds.right);
    narrow(start.y, back.yx, frame.bounds.bottom);
  }
  return PixelsBetween(from, to, width_);
}

Region Motion::Shown() const {
  if (const Region source = readable(); source.height == 0 || source.width == 0) return {};
  Box shown = bounds();
  for (const Frame& frame : frames_)
    shown = shown.Within(frame.from_source.Inverse().Then(map_).Around(frame.bounds.corners()));
  const auto [top, bottom] = PixelsBetween(shown.top, shown.bottom, height_);
  const auto [left, right] = PixelsBetween(shown.left, shown.right, width_);
  return top == bottom || left == right ? Region{} : Region{top, left, bottom - top, right - left};
}

}  // namespace sureload
