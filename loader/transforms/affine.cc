#include "loader/transforms/affine.h"

#include "values/elements.h"

namespace sureload {

Array Affine(const Array& array, const std::vector<std::pair<float, float>>& channels) {
  Array out(DType::kFloat32, array.shape());
  float* to = out.values<float>().data();
  VisitScalar(array.dtype(), [&]<typename T>(T) {
    const std::span<T> from = Scalars<T>(array);
    for (std::size_t c = 0; c < channels.size(); ++c) {
      const auto [factor, offset] = channels[c];
      for (std::size_t i = c; i < from.size(); i += channels.size())
        to[i] = static_cast<float>(Widen(from[i])) * factor + offset;
    }
  });
  return out;
}

}  // namespace sureload
