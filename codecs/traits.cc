#include "codecs/traits.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include "values/elements.h"

namespace sureload {

int CountFewValues(const Array& image) {
  constexpr std::int64_t kMostValues = 64;
  // A tiny photo has few values too, but repeats none of them often.
  constexpr std::int64_t kLeastPixelsEach = 16;
  const Shape& shape = image.shape();
  if (shape.size() < 2 || shape.size() > 3 || image.size() == 0 || IsText(image.dtype())) return 0;
  const std::int64_t pixels = shape[0] * shape[1];
  const std::int64_t most = std::min(kMostValues, pixels / kLeastPixelsEach);
  const std::string_view bytes = image.text();
  const std::size_t size = bytes.size() / pixels;
  std::vector<std::string_view> seen;
  std::string_view last;
  for (std::size_t at = 0; at < bytes.size(); at += size) {
    if (bytes.substr(at, size) == last) continue;
    last = bytes.substr(at, size);
    if (std::ranges::find(seen, last) == seen.end()) seen.push_back(last);
    if (std::ssize(seen) > most) return 0;
  }
  return static_cast<int>(seen.size());
}

bool HasHoles(const Array& image) {
  if (image.shape().size() < 2 || SizeOf(image.dtype()) == 1 || IsComplex(image.dtype()))
    return false;
  return VisitScalar(image.dtype(), [&]<typename T>(T) {
    const auto zeros =
        std::ranges::count_if(Scalars<T>(image), [](T value) { return Widen(value) == 0; });
    return 50 * zeros > std::ssize(Scalars<T>(image)) && zeros < std::ssize(Scalars<T>(image));
  });
}

}  // namespace sureload
