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
