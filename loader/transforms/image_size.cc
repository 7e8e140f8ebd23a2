#include "loader/transforms/image_size.h"

#include <optional>

namespace sureload {

std::int64_t ReadSide(const Node& node) {
  const std::int64_t side = node.Integer();
  if (side < 1 || side > kLongestSide) node.Fail("a size must be 1 or more, and at most 65536");
  return side;
}

ImageSize ReadImageSize(const Node& node, bool shorter_side) {
  std::optional<ImageSize> size;
  if (node.is_map())
    node.Read({{"size", [&](const Node& n) { size = ReadImageSize(n, shorter_side); }}});
  if (size) return *size;
  const std::vector<Node> sides = node.Items();
  if (sides.empty() || sides.size() > 2) node.Fail("expected a size, or [height, width]");
  return {ReadSide(sides.front()), shorter_side && sides.size() == 1 ? 0 : ReadSide(sides.back())};
}

}  // namespace sureload
