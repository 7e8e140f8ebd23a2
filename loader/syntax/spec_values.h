#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "loader/syntax/yaml_node.h"

// Values that several parts of a spec share, read and written out again.

namespace sureload {

using SpecJson = nlohmann::ordered_json;

std::vector<double> ReadNumbers(const Node& node);
/// JSON has no NaN or infinity; the parser takes them as text.
SpecJson DescribeNumber(double value);

/// Any value, with numbers and booleans as such.
SpecJson AsWritten(const Node& node);

/// Integers and spans with both ends, from 0 on, each spelt out.
std::vector<std::int64_t> ReadIndices(const Node& node);

std::vector<Span> ReadSpans(const Node& node);
SpecJson DescribeSpans(const std::vector<Span>& spans);
/// As in "3", "0..22" and "1..".
std::string ToString(const Span& span);

}  // namespace sureload
