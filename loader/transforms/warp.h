#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "codecs/jpeg.h"
#include "sureload/transform.h"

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

/// Folds as many steps from `next` on as fit into one warp of an image of that size, and moves
/// `next` past them. Draws depend only on `key` and on how many like steps came before, so that a
/// sample's fields move together. Fails if the image is too small for a random crop.
Result<Warp> PlanWarp(std::span<const Transform> steps, std::size_t& next, std::int64_t height,
                      std::int64_t width, std::uint64_t key);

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
