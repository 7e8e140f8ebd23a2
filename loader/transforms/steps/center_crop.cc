#include "loader/transforms/image_size.h"
#include "loader/transforms/step.h"

namespace sureload {
namespace {

class CenterCropStep : public GeometricStep {
 public:
  explicit CenterCropStep(ImageSize size) : size_(size) {}

  std::optional<Fault> AddTo(Motion& motion, Random& /*random*/) const override {
    const auto [height, width] = size_;
    const auto margin = [](std::int64_t spare) {
      return spare < 0 ? spare / 2 : RoundToEven(static_cast<double>(spare) / 2);
    };
    motion.Cut({margin(motion.height() - height), margin(motion.width() - width), height, width});
    return std::nullopt;
  }

  [[nodiscard]] Size size() const override { return Size::kFixed; }
  [[nodiscard]] bool may_pad() const override { return true; }

 private:
  ImageSize size_;
};

StepPointer ReadCenterCropStep(const Node& value) {
  return std::make_shared<CenterCropStep>(ReadImageSize(value));
}

}  // namespace

constexpr StepType kCenterCropStep = {
    .name = "center_crop",
    .schema = kSizeSchema,
    .read = ReadCenterCropStep,
};

}  // namespace sureload
