#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "loader/checks/check_type.h"
#include "loader/transforms/step.h"
#include "values/elements.h"

namespace sureload {
namespace {

class ColumnsStep : public StepWith<ValueStep, transform::Columns> {
 public:
  using StepWith::StepWith;

  [[nodiscard]] SpecJson Describe() const override { return parameters().indices; }

  [[nodiscard]] std::string FindMistake() const override {
    const auto& indices = parameters().indices;
    return !indices.empty() && std::ranges::min(indices) >= 0 ? ""
                                                              : "needs columns, counted from 0";
  }

  [[nodiscard]] Result<Array> Apply(const Array& array) const override {
    const auto& indices = parameters().indices;
    const std::int64_t last = std::ranges::max(indices);
    if (array.shape().empty() || last >= ColumnsOf(array))
      return WrongShape(array, fmt::format("`columns` names column {}", last));
    Shape shape = array.shape();
    shape.back() = std::ssize(indices);
    Array out(array.dtype(), shape);
    VisitScalar(array.dtype(), [&]<typename T>(T) {
      const std::span<T> from = Scalars<T>(array);
      T* to = Scalars<T>(out).data();
      for (std::size_t row = 0, width = ColumnsOf(array); row < from.size(); row += width) {
        for (const std::int64_t column : indices) *to++ = from[row + column];
      }
    });
    return out;
  }
};

StepPointer ReadColumnsStep(const Node& value) {
  return MakeStep<ColumnsStep>({ReadIndices(value)});
}

}  // namespace

constexpr StepType kColumnsStep = {
    .name = "columns",
    .schema = R"({"description": "Indices on the last axis.", "$ref": "#/$defs/spans"})",
    .read = ReadColumnsStep,
    .adopt = Adopt<ColumnsStep>,
};

}  // namespace sureload
