#include "loader/transforms/image_size.h"

#include <algorithm>
#include <optional>

namespace sureload {

ImageSize ReadImageSize(const Node& node, bool shorter_side) {
  std::optional<ImageSize> size;
  if (node.is_map())
    node.Read({{"size", [&](const Node& n) { size = ReadImageSize(n, shorter_side); }}});
  if (size) return *size;
  const std::vector<Node> sides = node.Items();
  if (sides.empty() || sides.size() > 2) node.Fail("expected a size, or [height, width]");
  if (sides.back().Integer() < 1) node.Fail("a size must be 1 or more");
  return {sides.front().Integer(), shorter_side && sides.size() == 1 ? 0 : sides.back().Integer()};
}

std::string FindSizeMistake(std::int64_t height, std::int64_t width) {
  const bool fine = std::min(height, width) > 0 && std::max(height, width) <= kLongestSide;
  return fine ? "" : "needs a height and a width from 1 to 65536";
}

}  // namespace sureload
