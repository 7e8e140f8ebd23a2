#pragma once

#include <cstdint>
#include <vector>

#include "codecs/image.h"
#include "values/random.h"

namespace sureload {

/// Several geometric transforms as one: crop, resize, crop again, flip.
struct Warp {
  /// Of the input. Only a warp that does nothing else may reach outside it, which pads with zeros.
  Region crop;
  /// The size that the crop is resized to, and the part of that which is kept.
  std::int64_t height = 0;
  std::int64_t width = 0;
  Region window;
  bool flip = false;
  bool pads = false;

  [[nodiscard]] bool resizes() const { return height != crop.height || width != crop.width; }
};

/// Folds geometric steps into one warp. Regions are of the image as the steps so far leave it. A
/// method that returns false has changed nothing: its step needs a warp of its own.
class WarpBuilder {
 public:
  WarpBuilder(std::int64_t height, std::int64_t width)
      : warp_{{0, 0, height, width}, height, width, {0, 0, height, width}} {}

  [[nodiscard]] std::int64_t height() const { return warp_.window.height; }
  [[nodiscard]] std::int64_t width() const { return warp_.window.width; }
  /// A region of that size, which must fit.
  Region PlaceAtRandom(std::int64_t rows, std::int64_t columns, Random& random) const;

  /// What lies outside the image becomes zeros.
  bool Cut(const Region& region);
  /// Cuts out `region`, which is within the image, and resizes it.
  bool Rescale(const Region& region, std::int64_t rows, std::int64_t columns);
  void FlipIf(bool flip);

  [[nodiscard]] const Warp& warp() const { return warp_; }

 private:
  Warp warp_;
  bool fresh_ = true;
};

/// Halves go to the even side, as in Python.
std::int64_t RoundToEven(double value);

/// The input pixels, and their weights, that make each output pixel along one axis.
struct Taps {
  /// Taps for each pixel. Those that need fewer have zeros.
  std::int64_t count = 1;
  std::vector<std::int64_t> first;
  std::vector<float> weights;

  [[nodiscard]] std::int64_t size() const { return std::ssize(first); }
};

struct WarpTaps {
  Taps rows;
  Taps columns;

  /// The input that they read.
  [[nodiscard]] Region Footprint() const;
};

/// Pillow's antialiased bilinear filter, or the nearest pixel. The input is `reduction` times
/// smaller than the one that the warp was planned for.
WarpTaps MakeTaps(const Warp& warp, bool nearest, int reduction);

}  // namespace sureload
