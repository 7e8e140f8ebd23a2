#include <cmath>
#include <nlohmann/json.hpp>

#include "loader/transforms/affine.h"
#include "loader/transforms/step.h"

namespace sureload {
namespace {

class ScaleStep : public StepWith<ValueStep, transform::Scale> {
 public:
  using StepWith::StepWith;

  [[nodiscard]] SpecJson Describe() const override { return parameters().factor; }

  [[nodiscard]] std::string FindMistake() const override {
    return std::isfinite(parameters().factor) ? "" : "the factor must be finite";
  }

  [[nodiscard]] Result<Array> Apply(const Array& array) const override {
    return Affine(array, {{static_cast<float>(parameters().factor), 0.0F}});
  }

  [[nodiscard]] bool gives_floats() const override { return true; }
  [[nodiscard]] bool ignores_layout() const override { return true; }
};

StepPointer ReadScaleStep(const Node& value) { return MakeStep<ScaleStep>({value.Number()}); }

}  // namespace

constexpr StepType kScaleStep = {
    .name = "scale",
    .schema = R"({"description": "A factor.", "type": "number"})",
    .read = ReadScaleStep,
    .adopt = Adopt<ScaleStep>,
};

}  // namespace sureload
