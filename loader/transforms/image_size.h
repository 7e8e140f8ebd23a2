#pragma once

#include <cstdint>
#include <string_view>

#include "loader/syntax/yaml_node.h"

// The size that geometric steps take.

namespace sureload {

inline constexpr std::int64_t kLongestSide = 1 << 16;

inline constexpr std::string_view kSizeSchema = R"({
  "description": "A side, or [height, width].", "$ref": "#/$defs/size"})";

struct ImageSize {
  std::int64_t height = 0;
  std::int64_t width = 0;
};

std::int64_t ReadSide(const Node& node);
/// One number stands for a square, or with `shorter_side` gives no width.
ImageSize ReadImageSize(const Node& node, bool shorter_side = false);

}  // namespace sureload
