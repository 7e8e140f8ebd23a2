#include <utility>

#include "loader/transforms/step.h"
#include "values/elements.h"

namespace sureload {
namespace {

class ChwStep : public ValueStep {
 public:
  [[nodiscard]] Result<Array> Apply(const Array& array) const override {
    const Shape& shape = array.shape();
    if (shape.size() == 2) return array.View(array.dtype(), {1, shape[0], shape[1]});
    if (shape.size() != 3) return WrongShape(array, "chw needs [H, W] or [H, W, C]");
    Array out(array.dtype(), {shape[2], shape[0], shape[1]});
    VisitScalar(array.dtype(), [&]<typename T>(T) {
      const std::span<T> from = Scalars<T>(array);
      T* to = Scalars<T>(out).data();
      for (std::size_t c = 0, channels = shape[2]; c < channels; ++c) {
        for (std::size_t i = c; i < from.size(); i += channels) *to++ = from[i];
      }
    });
    return out;
  }

  [[nodiscard]] bool moves_channels() const override { return true; }
  bool FuseInto(Finish& finish) const override { return !std::exchange(finish.chw, true); }
};

}  // namespace

constexpr StepType kChwStep = {
    .name = "chw",
    .bare = []() -> StepPointer { return std::make_shared<ChwStep>(); },
};

}  // namespace sureload
