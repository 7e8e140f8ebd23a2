#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "sureload/array.h"

namespace sureload {

using Rgb = std::array<std::uint8_t, 3>;

/// A picture for a page.
struct Bitmap {
  static constexpr Rgb kPaper = {244, 246, 248};

  /// Of an [H, W] or [H, W, C] array, shrunk until it fits.
  static Bitmap Of(const Array& image, std::int64_t most_rows, std::int64_t most_columns);

  /// Where in an [H, W, ...] array the pixel `index` is, counted in pixels.
  [[nodiscard]] std::int64_t PlaceIn(const Array& image, std::int64_t index) const;
  /// What lies outside is left out.
  void Paint(std::int64_t top, std::int64_t left, std::int64_t rows, std::int64_t columns,
             Rgb color);
  /// As a PNG file.
  [[nodiscard]] std::string Encode() const;

  std::int64_t height;
  std::int64_t width;
  std::vector<Rgb> pixels = std::vector<Rgb>(height * width, kPaper);
};

/// A scalar of an array of any real type.
double NumberAt(const Array& array, std::int64_t index);

std::string Base64(std::string_view bytes);

}  // namespace sureload
