#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "loader/checks/check_type.h"
#include "loader/transforms/affine.h"
#include "loader/transforms/step.h"
#include "values/elements.h"

namespace sureload {
namespace {

bool AllFinite(const std::vector<double>& values) {
  return !values.empty() &&
         std::ranges::all_of(values, [](double value) { return std::isfinite(value); });
}

class NormalizeStep : public ValueStep {
 public:
  NormalizeStep(std::vector<double> means, std::vector<double> spreads)
      : means_(std::move(means)), spreads_(std::move(spreads)) {}

  [[nodiscard]] Result<Array> Apply(const Array& array) const override {
    if (channels() > 1 && std::cmp_not_equal(channels(), ColumnsOf(array)))
      return WrongShape(array, fmt::format("normalize is for {} channels", channels()));
    std::vector<std::pair<float, float>> maps;
    for (std::size_t c = 0; c < channels(); ++c) maps.push_back(MapOf(array.dtype(), c));
    return Affine(array, maps);
  }

  [[nodiscard]] double Undo(double value, std::size_t channel) const override {
    return value * spreads_[channel % spreads_.size()] + means_[channel % means_.size()];
  }

  bool FuseInto(Finish& finish) const override {
    if (finish.dtype != DType::kUint8 || finish.chw || (channels() != 1 && channels() != 3))
      return false;
    for (std::size_t c = 0; c < 3; ++c)
      std::tie(finish.factor.at(c), finish.offset.at(c)) = MapOf(finish.dtype, c);
    finish.dtype = DType::kFloat32;
    return true;
  }

  [[nodiscard]] bool gives_floats() const override { return true; }
  [[nodiscard]] bool prefers_fused_pass() const override { return means_.size() == 3; }

 private:
  [[nodiscard]] std::size_t channels() const { return std::max(means_.size(), spreads_.size()); }

  // The factor and the offset for one channel.
  [[nodiscard]] std::pair<float, float> MapOf(DType dtype, std::size_t channel) const {
    const double top = VisitScalar(dtype, [&]<typename T>(T) {
      if constexpr (std::is_integral_v<T>)
        return dtype == DType::kBool ? 1.0 : static_cast<double>(std::numeric_limits<T>::max());
      return 1.0;
    });
    const double spread = spreads_[channel % spreads_.size()];
    return {static_cast<float>(1 / (top * spread)),
            static_cast<float>(-means_[channel % means_.size()] / spread)};
  }

  std::vector<double> means_;
  std::vector<double> spreads_;
};

StepPointer ReadNormalizeStep(const Node& value) {
  if (!value.is_map() && !value.is_list() && value.Text() == "imagenet") {
    return std::make_shared<NormalizeStep>(std::vector{0.485, 0.456, 0.406},
                                           std::vector{0.229, 0.224, 0.225});
  }
  if (!value.is_map()) value.Fail("expected `imagenet`, or {mean: ..., std: ...}");
  std::vector<double> means = {0};
  std::vector<double> spreads = {1};
  value.Read({{"mean", [&](const Node& n) { means = ReadNumbers(n); }},
              {"std", [&](const Node& n) { spreads = ReadNumbers(n); }}});
  const bool paired = means.size() == spreads.size() || std::min(means.size(), spreads.size()) == 1;
  if (!AllFinite(means) || !AllFinite(spreads) || !paired || std::ranges::count(spreads, 0) > 0)
    value.Fail("needs as many means as stds, all finite, and no std of 0");
  return std::make_shared<NormalizeStep>(std::move(means), std::move(spreads));
}

}  // namespace

constexpr StepType kNormalizeStep = {
    .name = "normalize",
    .schema = R"({"description": "Gives float32.", "anyOf": [{"const": "imagenet"},
        {"description": "Your own statistics.", "type": "object", "additionalProperties": false,
        "properties": {"mean": {"description": "One, or one for each channel.", "anyOf":
        [{"type": "number"}, {"type": "array", "items": {"type": "number"}}]}, "std":
        {"description": "One, or one for each channel.", "anyOf": [{"type": "number"}, {"type":
        "array", "items": {"type": "number"}}]}}}]})",
    .read = ReadNormalizeStep,
};

}  // namespace sureload
