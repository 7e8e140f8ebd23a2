#include <nlohmann/json.hpp>

#include "loader/transforms/image_size.h"
#include "loader/transforms/step.h"

namespace sureload {
namespace {

class CenterCropStep : public StepWith<GeometricStep, transform::CenterCrop> {
 public:
  using StepWith::StepWith;

  [[nodiscard]] SpecJson Describe() const override {
    return {parameters().height, parameters().width};
  }

  [[nodiscard]] std::string FindMistake() const override {
    return FindSizeMistake(parameters().height, parameters().width);
  }

  std::optional<Fault> AddTo(Motion& motion, Random& /*random*/) const override {
    const auto [height, width] = parameters();
    const auto margin = [](std::int64_t spare) {
      return spare < 0 ? spare / 2 : RoundToEven(static_cast<double>(spare) / 2);
    };
    motion.Cut({margin(motion.height() - height), margin(motion.width() - width), height, width});
    return std::nullopt;
  }

  [[nodiscard]] Size size() const override { return Size::kFixed; }
  [[nodiscard]] bool may_pad() const override { return true; }
};

StepPointer ReadCenterCropStep(const Node& value) {
  const auto [height, width] = ReadImageSize(value);
  return MakeStep<CenterCropStep>({height, width});
}

}  // namespace

constexpr StepType kCenterCropStep = {
    .name = "center_crop",
    .schema = kSizeSchema,
    .read = ReadCenterCropStep,
    .adopt = Adopt<CenterCropStep>,
};

}  // namespace sureload
