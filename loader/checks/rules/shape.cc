#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "loader/checks/check_type.h"

namespace sureload {
namespace {

std::vector<Axis> ReadShape(const Node& node) {
  if (!node.is_list()) node.Fail("expected a list of axes, as in [H, W, 3]");
  std::vector<Axis> axes;
  for (const Node& item : node.Items()) {
    const std::string text = item.Text();
    const bool named = std::isalpha(static_cast<unsigned char>(text[0])) != 0;
    axes.push_back({named || text == "*" ? Span{} : item.SpanOf(text), named ? text : ""});
    if (axes.back().size.min < 0) item.Fail("a size cannot be negative; write \"*\" for any size");
  }
  return axes;
}

std::vector<std::string> AxisTexts(const std::vector<Axis>& axes) {
  std::vector<std::string> texts;
  for (const Axis& axis : axes) {
    const std::string size = ToString(axis.size);
    texts.push_back(!axis.name.empty() ? axis.name : (size == "0.." ? "*" : size));
  }
  return texts;
}

SpecJson DescribeShape(const Check& check) {
  return check.shape ? SpecJson(AxisTexts(*check.shape)) : SpecJson();
}

// Whether named axes agree between fields is for Schema::CheckAxes.
std::optional<Fault> JudgeShape(const Check& check, DType /*dtype*/, const Shape& shape) {
  const auto fits = [](const Axis& axis, std::int64_t size) {
    return size >= axis.size.min && size <= axis.size.max;
  };
  if (std::ranges::equal(check.shape.value(), shape, fits)) return std::nullopt;
  const std::string expected = fmt::format("[{}]", fmt::join(AxisTexts(*check.shape), ", "));
  return Fault{Reason::kShape, fmt::format("has the shape {}, not {}", ToString(shape), expected),
               expected, ToString(shape)};
}

}  // namespace

constexpr CheckType kShapeCheck = {
    .key = "shape",
    .schema = R"({"description": "For each axis: a number, *, a span or a name.", "type":
        "array", "items": {"type": ["integer", "string"]}})",
    .read = [](const Node& value, Check& check) { check.shape = ReadShape(value); },
    .describe = DescribeShape,
    .rule = FormRule{[](const Check& check) { return check.shape.has_value(); }, JudgeShape},
};

}  // namespace sureload
