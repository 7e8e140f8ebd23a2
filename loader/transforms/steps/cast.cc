#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "loader/transforms/step.h"
#include "values/elements.h"

namespace sureload {
namespace {

// Floats lose their fraction on the way to an integer, as in torch.
template <typename To, typename Wide>
bool Fits(Wide value, double largest) {
  if constexpr (std::is_integral_v<To> && std::is_integral_v<Wide>) {
    return std::in_range<To>(value);
  } else if constexpr (std::is_integral_v<To>) {
    const auto whole = std::trunc(static_cast<long double>(value));
    return whole >= std::numeric_limits<To>::min() && whole <= std::numeric_limits<To>::max();
  } else {
    return std::fabs(static_cast<double>(value)) <= largest || !std::isfinite(value);
  }
}

class CastStep : public StepWith<ValueStep, transform::Cast> {
 public:
  using StepWith::StepWith;

  [[nodiscard]] SpecJson Describe() const override { return Name(parameters().dtype); }

  [[nodiscard]] std::string FindMistake() const override {
    const DType dtype = parameters().dtype;
    return !IsText(dtype) && !IsComplex(dtype) ? "" : "needs a real numeric dtype";
  }

  [[nodiscard]] Result<Array> Apply(const Array& array) const override {
    const DType dtype = parameters().dtype;
    if (dtype == array.dtype()) return array;
    Array out(dtype, array.shape());
    const double largest = LargestFinite(dtype);
    std::optional<double> excess;
    VisitScalar(array.dtype(), [&]<typename From>(From) {
      VisitScalar(dtype, [&]<typename To>(To) {
        To* to = Scalars<To>(out).data();
        for (const From value : Scalars<From>(array)) {
          if (dtype != DType::kBool && !Fits<To>(Widen(value), largest))
            return void(excess = static_cast<double>(Widen(value)));
          *to++ = dtype == DType::kBool ? Narrow<To>(Widen(value) != 0) : Narrow<To>(Widen(value));
        }
      });
    });
    if (!excess) return out;
    return Fault{
        Reason::kOverflow,
        fmt::format("holds {:.7g}, which a cast to {} would overflow", *excess, Name(dtype)),
        fmt::format("values that fit {}", Name(dtype)), fmt::format("{:.7g}", *excess)};
  }

  [[nodiscard]] bool gives_floats() const override { return IsFloat(parameters().dtype); }
  [[nodiscard]] bool ignores_layout() const override { return true; }
};

StepPointer ReadCastStep(const Node& value) { return MakeStep<CastStep>({value.Choice<DType>()}); }

}  // namespace

constexpr StepType kCastStep = {
    .name = "cast",
    .schema = R"({"$ref": "#/$defs/dtype"})",
    .read = ReadCastStep,
    .adopt = Adopt<CastStep>,
};

}  // namespace sureload
