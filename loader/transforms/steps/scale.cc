#include "loader/transforms/affine.h"
#include "loader/transforms/step_values.h"

namespace sureload {
namespace {

class ScaleStep : public ValueStep {
 public:
  explicit ScaleStep(double factor) : factor_(factor) {}

  [[nodiscard]] Result<Array> Apply(const Array& array) const override {
    return Affine(array, {{static_cast<float>(factor_), 0.0F}});
  }

  [[nodiscard]] bool gives_floats() const override { return true; }
  [[nodiscard]] bool ignores_layout() const override { return true; }

 private:
  double factor_;
};

StepPointer ReadScaleStep(const Node& value) {
  return std::make_shared<ScaleStep>(ReadFinite(value));
}

}  // namespace

constexpr StepType kScaleStep = {
    .name = "scale",
    .schema = R"({"description": "A factor.", "type": "number"})",
    .read = ReadScaleStep,
};

}  // namespace sureload
