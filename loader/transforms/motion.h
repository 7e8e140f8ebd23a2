#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "codecs/image.h"
#include "loader/transforms/matrix.h"
#include "values/names.h"
#include "values/random.h"

namespace sureload {

/// From the coarsest to the finest.
enum class Interpolation : std::uint8_t { kNearest, kBilinear, kBicubic };

template <>
struct Spelling<Interpolation> {
  using enum Interpolation;
  static constexpr auto kEntries = std::to_array<Spelt<Interpolation>>(
      {{kNearest, "nearest"}, {kBilinear, "bilinear"}, {kBicubic, "bicubic"}});
};

/// The arguments of torchvision's `affine`. Angles are in degrees, and clockwise.
struct Pose {
  double angle = 0;
  Point shift;
  double scale = 1;
  Point shear;
  /// Unset for the middle of the image.
  std::optional<Point> center;
};

/// Geometric steps, composed into one map from a source image to a canvas. Each method acts on the
/// canvas as those before it left it.
class Motion {
 public:
  /// A canvas on the way. What lay outside it is lost, even if later steps show that place again.
  struct Frame {
    Matrix from_source;
    Box bounds;
  };

  Motion(std::int64_t height, std::int64_t width);

  /// The region may reach outside.
  void Cut(const Region& region);
  void Resize(std::int64_t rows, std::int64_t columns);
  /// The same two, where the new size follows from the old one.
  void Pad(std::int64_t left, std::int64_t top, std::int64_t right, std::int64_t bottom);
  void Scale(double factor);
  void FlipColumns();
  void FlipRows();
  void Turn(const Pose& pose);
  /// The finest that any step asks for is used.
  void Prefer(Interpolation wanted) { wanted_ = std::max(wanted_.value_or(wanted), wanted); }
  void ForgetPreference() { wanted_.reset(); }

  /// A region of that size, which must fit.
  Region PlaceAtRandom(std::int64_t rows, std::int64_t columns, Random& random) const;
  /// The same motion in relative terms, for a source of another size. Its canvas keeps that
  /// proportion, unless a step named a size.
  [[nodiscard]] Motion For(std::int64_t rows, std::int64_t columns) const;

  [[nodiscard]] std::int64_t height() const { return height_; }
  [[nodiscard]] std::int64_t width() const { return width_; }
  [[nodiscard]] const Matrix& map() const { return map_; }
  /// The map as the last resizing left it.
  [[nodiscard]] const Matrix& resized() const { return resized_; }
  /// From the source's own on.
  [[nodiscard]] const std::vector<Frame>& frames() const { return frames_; }
  /// The source pixels that a filter may read: those that the first resampling was given.
  [[nodiscard]] Region readable() const;
  /// The source pixels to one of the canvas, by resizing alone. Filters are widened by that.
  [[nodiscard]] Point shrink() const { return shrink_; }
  [[nodiscard]] Interpolation interpolation() const {
    return wanted_.value_or(Interpolation::kBilinear);
  }
  [[nodiscard]] bool aligned() const;
  /// Whether it does no more than cut a part out of the source.
  [[nodiscard]] bool only_crops() const { return only_crops_; }
  /// The columns [first, second) of the canvas's row that show the source.
  [[nodiscard]] std::pair<std::int64_t, std::int64_t> Shown(std::int64_t row) const;
  /// For an aligned motion, all pixels that do.
  [[nodiscard]] Region Shown() const;

 private:
  [[nodiscard]] Box bounds() const;
  void Reframe(const Region& region);
  void Stretch(std::int64_t rows, std::int64_t columns);

  std::int64_t height_;
  std::int64_t width_;
  Matrix map_;
  Matrix resized_;
  std::vector<Frame> frames_;
  Box readable_;
  Point shrink_{1, 1};
  std::optional<Interpolation> wanted_;
  bool resampled_ = false;
  bool sized_ = false;
  bool only_crops_ = true;
};

/// Halves go to the even side, as in Python.
std::int64_t RoundToEven(double value);

/// Keeps a place that lies on a pixel's edge from falling to the wrong side by rounding.
inline constexpr double kNudge = 1e-7;

}  // namespace sureload
