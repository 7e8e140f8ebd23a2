#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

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

class NormalizeStep : public StepWith<ValueStep, transform::Normalize> {
 public:
  using StepWith::StepWith;

  [[nodiscard]] SpecJson Describe() const override {
    return {{"mean", parameters().mean}, {"std", parameters().std}};
  }

  [[nodiscard]] std::string FindMistake() const override {
    const auto& [means, spreads] = parameters();
    const bool paired =
        means.size() == spreads.size() || std::min(means.size(), spreads.size()) == 1;
    const bool fine =
        AllFinite(means) && AllFinite(spreads) && paired && std::ranges::count(spreads, 0) == 0;
    return fine ? "" : "needs as many means as stds, all finite, and no std of 0";
  }

  [[nodiscard]] Result<Array> Apply(const Array& array) const override {
    if (channels() > 1 && std::cmp_not_equal(channels(), ColumnsOf(array)))
      return WrongShape(array, fmt::format("normalize is for {} channels", channels()));
    std::vector<std::pair<float, float>> maps;
    for (std::size_t c = 0; c < channels(); ++c) maps.push_back(MapOf(array.dtype(), c));
    return Affine(array, maps);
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
  [[nodiscard]] bool prefers_fused_pass() const override { return parameters().mean.size() == 3; }

 private:
  [[nodiscard]] std::size_t channels() const {
    return std::max(parameters().mean.size(), parameters().std.size());
  }

  // The factor and the offset for one channel.
  [[nodiscard]] std::pair<float, float> MapOf(DType dtype, std::size_t channel) const {
    const transform::Normalize& step = parameters();
    const double top = VisitScalar(dtype, [&]<typename T>(T) {
      if constexpr (std::is_integral_v<T>)
        return dtype == DType::kBool ? 1.0 : static_cast<double>(std::numeric_limits<T>::max());
      return 1.0;
    });
    const double spread = step.std[channel % step.std.size()];
    return {static_cast<float>(1 / (top * spread)),
            static_cast<float>(-step.mean[channel % step.mean.size()] / spread)};
  }
};

StepPointer ReadNormalizeStep(const Node& value) {
  if (!value.is_map() && !value.is_list() && value.Text() == "imagenet")
    return MakeStep<NormalizeStep>({});
  if (!value.is_map()) value.Fail("expected `imagenet`, or {mean: ..., std: ...}");
  transform::Normalize normalize{{0}, {1}};
  value.Read({{"mean", [&](const Node& n) { normalize.mean = ReadNumbers(n); }},
              {"std", [&](const Node& n) { normalize.std = ReadNumbers(n); }}});
  return MakeStep<NormalizeStep>(normalize);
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
    .adopt = Adopt<NormalizeStep>,
};

}  // namespace sureload
