#include <fmt/core.h>

#include <cmath>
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

class CastStep : public ValueStep {
 public:
  explicit CastStep(DType dtype) : dtype_(dtype) {}

  [[nodiscard]] Result<Array> Apply(const Array& array) const override {
    if (dtype_ == array.dtype()) return array;
    Array out(dtype_, array.shape());
    const double largest = LargestFinite(dtype_);
    std::optional<double> excess;
    VisitScalar(array.dtype(), [&]<typename From>(From) {
      VisitScalar(dtype_, [&]<typename To>(To) {
        To* to = Scalars<To>(out).data();
        for (const From value : Scalars<From>(array)) {
          if (dtype_ != DType::kBool && !Fits<To>(Widen(value), largest))
            return void(excess = static_cast<double>(Widen(value)));
          *to++ = dtype_ == DType::kBool ? Narrow<To>(Widen(value) != 0) : Narrow<To>(Widen(value));
        }
      });
    });
    if (!excess) return out;
    return Fault{
        Reason::kOverflow,
        fmt::format("holds {:.7g}, which a cast to {} would overflow", *excess, Name(dtype_)),
        fmt::format("values that fit {}", Name(dtype_)), fmt::format("{:.7g}", *excess)};
  }

  [[nodiscard]] bool gives_floats() const override { return IsFloat(dtype_); }
  [[nodiscard]] bool ignores_layout() const override { return true; }

 private:
  DType dtype_;
};

StepPointer ReadCastStep(const Node& value) {
  const auto dtype = value.Choice<DType>();
  if (IsText(dtype) || IsComplex(dtype)) value.Fail("needs a real numeric dtype");
  return std::make_shared<CastStep>(dtype);
}

}  // namespace

constexpr StepType kCastStep = {
    .name = "cast",
    .schema = R"({"$ref": "#/$defs/dtype"})",
    .read = ReadCastStep,
};

}  // namespace sureload
