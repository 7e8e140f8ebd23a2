#include "loader/transforms/image_size.h"

#include <optional>

#include "loader/transforms/step_values.h"

namespace sureload {

std::int64_t ReadSide(const Node& node) { return ReadCount(node, 1, kLongestSide); }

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
