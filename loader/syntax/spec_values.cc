#include "loader/syntax/spec_values.h"

#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>

namespace sureload {

std::vector<double> ReadNumbers(const Node& node) {
  std::vector<double> numbers;
  for (const Node& item : node.Items()) numbers.push_back(item.Number());
  return numbers;
}

SpecJson DescribeNumber(double value) {
  return std::isfinite(value) ? SpecJson(value) : SpecJson(fmt::format("{}", value));
}

SpecJson AsWritten(const Node& node) {
  if (node.is_null()) return nullptr;
  SpecJson json = node.is_map() ? SpecJson::object() : SpecJson::array();
  if (node.is_map()) {
    // The keys differ, so none is looked for, which would take long in a large lut.
    auto& object = json.get_ref<SpecJson::object_t&>();
    for (const auto& [key, value] : node.Entries()) object.emplace_back(key, AsWritten(value));
  } else if (node.is_list()) {
    for (const Node& item : node.Items()) json.push_back(AsWritten(item));
  } else {
    const std::string text = node.Text();
    if (const auto integer = ParseInteger(text)) return *integer;
    if (const auto number = ParseNumber(text)) return DescribeNumber(*number);
    json = text == "true" || text == "false" ? SpecJson(text == "true") : SpecJson(text);
  }
  return json;
}

std::vector<std::int64_t> ReadIndices(const Node& node) {
  constexpr std::int64_t kLargestIndex = 1 << 16;
  std::vector<std::int64_t> indices;
  for (const Node& item : node.Items()) {
    const Span span = item.SpanOf(item.Text());
    if (span.min < 0 || span.max > kLargestIndex)
      item.Fail("expected columns from 0 on, and spans with both ends");
    item.Charge(span.max - span.min);
    for (std::int64_t i = span.min; i <= span.max; ++i) indices.push_back(i);
  }
  return indices;
}

std::vector<Span> ReadSpans(const Node& node) {
  std::vector<Span> spans;
  for (const Node& item : node.Items()) spans.push_back(item.SpanOf(item.Text()));
  return spans;
}

SpecJson DescribeSpans(const std::vector<Span>& spans) {
  SpecJson json = SpecJson::array();
  for (const Span& span : spans) json.push_back(ToString(span));
  return json;
}

std::string ToString(const Span& span) {
  if (span.min == span.max) return std::to_string(span.min);
  return fmt::format("{}..{}", span.min, span.max == Span{}.max ? "" : std::to_string(span.max));
}

}  // namespace sureload
