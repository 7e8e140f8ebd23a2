#include <fmt/core.h>

#include <algorithm>

#include "loader/checks/check_type.h"
#include "loader/transforms/step.h"
#include "values/elements.h"

namespace sureload {
namespace {

class ColumnsStep : public ValueStep {
 public:
  explicit ColumnsStep(std::vector<std::int64_t> indices) : indices_(std::move(indices)) {}

  [[nodiscard]] Result<Array> Apply(const Array& array) const override {
    const std::int64_t last = std::ranges::max(indices_);
    if (array.shape().empty() || last >= ColumnsOf(array))
      return WrongShape(array, fmt::format("`columns` names column {}", last));
    Shape shape = array.shape();
    shape.back() = std::ssize(indices_);
    Array out(array.dtype(), shape);
    VisitScalar(array.dtype(), [&]<typename T>(T) {
      const std::span<T> from = Scalars<T>(array);
      T* to = Scalars<T>(out).data();
      for (std::size_t row = 0, width = ColumnsOf(array); row < from.size(); row += width) {
        for (const std::int64_t column : indices_) *to++ = from[row + column];
      }
    });
    return out;
  }

 private:
  std::vector<std::int64_t> indices_;
};

StepPointer ReadColumnsStep(const Node& value) {
  std::vector<std::int64_t> indices = ReadIndices(value);
  if (indices.empty()) value.Fail("needs columns, counted from 0");
  return std::make_shared<ColumnsStep>(std::move(indices));
}

}  // namespace

constexpr StepType kColumnsStep = {
    .name = "columns",
    .schema = R"({"description": "Indices on the last axis.", "$ref": "#/$defs/spans"})",
    .read = ReadColumnsStep,
};

}  // namespace sureload
