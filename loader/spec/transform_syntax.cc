#include "loader/spec/transform_syntax.h"

#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "loader/spec/yaml_node.h"
#include "loader/values/elements.h"
#include "loader/values/overloaded.h"

namespace sureload {
namespace {

using namespace transform;
using Json = nlohmann::ordered_json;

constexpr auto kNames = std::to_array<std::string_view>(
    {"resize", "crop", "center_crop", "random_crop", "random_resized_crop", "hflip", "normalize",
     "scale", "lut", "columns", "cast", "chw"});
constexpr std::int64_t kLongestSide = 1 << 16;
constexpr std::int64_t kWidestTable = 1 << 20;

std::vector<double> Numbers(const Node& node) {
  std::vector<double> numbers;
  for (const Node& item : node.Items()) numbers.push_back(item.Number());
  return numbers;
}

std::array<double, 2> Interval(const Node& node) {
  const std::vector<double> ends = Numbers(node);
  if (ends.size() != 2) node.Fail("expected [min, max]");
  return {ends[0], ends[1]};
}

// One number stands for a square, unless it is `shorter_side`.
template <typename Step>
Step Sized(const Node& node, bool shorter_side = false) {
  std::optional<Step> step;
  if (node.is_map())
    node.Read({{"size", [&](const Node& n) { step = Sized<Step>(n, shorter_side); }}});
  if (step) return *step;
  const std::vector<Node> sides = node.Items();
  if (sides.empty() || sides.size() > 2) node.Fail("expected a size, or [height, width]");
  if (sides.back().Integer() < 1) node.Fail("a size must be 1 or more");
  return {sides.front().Integer(), shorter_side && sides.size() == 1 ? 0 : sides.back().Integer()};
}

Crop ReadCrop(const Node& node) {
  Crop crop;
  if (!node.is_map()) {
    const std::vector<Node> items = node.Items();
    if (items.size() != 4) node.Fail("expected [top, left, height, width]");
    return {items[0].Integer(), items[1].Integer(), items[2].Integer(), items[3].Integer()};
  }
  node.Read({{"top", [&](const Node& n) { crop.top = n.Integer(); }},
             {"left", [&](const Node& n) { crop.left = n.Integer(); }},
             {"height", [&](const Node& n) { crop.height = n.Integer(); }},
             {"width", [&](const Node& n) { crop.width = n.Integer(); }}});
  return crop;
}

RandomResizedCrop ReadRandomResizedCrop(const Node& node) {
  if (!node.is_map()) return Sized<RandomResizedCrop>(node);
  RandomResizedCrop crop;
  RandomCrop size;
  node.Read({{"size", [&](const Node& n) { size = Sized<RandomCrop>(n); }},
             {"scale", [&](const Node& n) { crop.scale = Interval(n); }},
             {"ratio", [&](const Node& n) { crop.ratio = Interval(n); }}});
  return {size.height, size.width, crop.scale, crop.ratio};
}

Normalize ReadNormalize(const Node& node) {
  if (!node.is_map() && !node.is_list() && node.Text() == "imagenet") return {};
  if (!node.is_map()) node.Fail("expected `imagenet`, or {mean: ..., std: ...}");
  Normalize normalize{{0}, {1}};
  node.Read({{"mean", [&](const Node& n) { normalize.mean = Numbers(n); }},
             {"std", [&](const Node& n) { normalize.std = Numbers(n); }}});
  return normalize;
}

Lut ReadLut(const Node& node) {
  Lut lut;
  if (!node.is_map()) {
    for (const double value : Numbers(node)) lut.table.emplace(std::ssize(lut.table), value);
    return lut;
  }
  for (const auto& [key, value] : node.Entries()) {
    const Span from = value.SpanOf(key);
    if (from.max > kWidestTable || from.min < -kWidestTable)
      value.Fail("the table's keys must be within a million of zero");
    value.Charge(from.max - from.min);
    const double to = value.Number();
    for (std::int64_t i = from.min; i <= from.max; ++i) lut.table[i] = to;
  }
  return lut;
}

Columns ReadColumns(const Node& node) {
  Columns columns;
  for (const Node& item : node.Items()) {
    const Span span = item.SpanOf(item.Text());
    if (span.min < 0 || span.max > kLongestSide)
      item.Fail("expected columns from 0 on, and spans with both ends");
    item.Charge(span.max - span.min);
    for (std::int64_t i = span.min; i <= span.max; ++i) columns.indices.push_back(i);
  }
  return columns;
}

bool ValidSize(std::int64_t height, std::int64_t width) {
  return std::min(height, width) > 0 && std::max(height, width) <= kLongestSide;
}

bool AllFinite(const std::vector<double>& values) {
  return !values.empty() &&
         std::ranges::all_of(values, [](double value) { return std::isfinite(value); });
}

}  // namespace

Transform ReadTransform(const Node& node) {
  if (!node.is_map()) {
    const std::string name = node.Text();
    if (name == "chw") return Chw{};
    if (name == "hflip") return Hflip{};
    node.Fail(std::ranges::count(kNames, name) > 0
                  ? fmt::format("{0} needs a value, as in {{{0}: ...}}", name)
                  : "unknown transform; " + Suggest(name, kNames));
  }
  if (node.Entries().size() != 1)
    node.Fail("write one transform in each item of the list, so that their order is plain");
  Transform step;
  node.Read({
      {"resize", [&](const Node& n) { step = Sized<Resize>(n, true); }},
      {"crop", [&](const Node& n) { step = ReadCrop(n); }},
      {"center_crop", [&](const Node& n) { step = Sized<CenterCrop>(n); }},
      {"random_crop", [&](const Node& n) { step = Sized<RandomCrop>(n); }},
      {"random_resized_crop", [&](const Node& n) { step = ReadRandomResizedCrop(n); }},
      {"hflip", [&](const Node& n) { step = Hflip{n.Number()}; }},
      {"normalize", [&](const Node& n) { step = ReadNormalize(n); }},
      {"scale", [&](const Node& n) { step = Scale{n.Number()}; }},
      {"lut", [&](const Node& n) { step = ReadLut(n); }},
      {"columns", [&](const Node& n) { step = ReadColumns(n); }},
      {"cast", [&](const Node& n) { step = Cast{n.Choice<DType>()}; }},
      {"chw", [&](const Node& n) { n.Fail("takes no value; write just `chw`"); }},
  });
  return step;
}

Json DescribeTransform(const Transform& step) {
  const Json value = std::visit(
      Overloaded{
          [](const Resize& s) { return s.width == 0 ? Json(s.height) : Json{s.height, s.width}; },
          [](const Crop& s) { return Json{s.top, s.left, s.height, s.width}; },
          [](const RandomResizedCrop& s) {
            return Json{{"size", {s.height, s.width}}, {"scale", s.scale}, {"ratio", s.ratio}};
          },
          [](const Hflip& s) { return Json(s.probability); },
          [](const Normalize& s) { return Json{{"mean", s.mean}, {"std", s.std}}; },
          [](const Scale& s) { return Json(s.factor); },
          [](const Lut& s) {
            nlohmann::json table;
            for (const auto& [from, to] : s.table) table[std::to_string(from)] = to;
            return Json(table);
          },
          [](const Columns& s) { return Json(s.indices); },
          [](const Cast& s) { return Json(Name(s.dtype)); }, [](const Chw&) { return Json(); },
          [](const auto& s) { return Json{s.height, s.width}; }},
      step);
  const std::string name(kNames.at(step.index()));
  return value.is_null() ? Json(name) : Json::object({{name, value}});
}

std::string FindMistake(const Transform& step) {
  const auto unless = [](bool fine, const char* mistake) {
    return std::string(fine ? "" : mistake);
  };
  constexpr const char* kBadSize = "needs a height and a width from 1 to 65536";
  return std::visit(
      Overloaded{
          [&](const Resize& s) {
            return unless(ValidSize(s.height, s.width == 0 ? 1 : s.width), kBadSize);
          },
          [&](const Crop& s) {
            return unless(ValidSize(s.height, s.width) &&
                              std::min(s.top, s.left) >= -kLongestSide &&
                              std::max(s.top, s.left) <= (1 << 30),
                          kBadSize);
          },
          [&](const RandomResizedCrop& s) {
            const auto ordered = [](const std::array<double, 2>& ends) {
              return ends[0] > 0 && ends[0] <= ends[1] && ends[1] < 1e6;
            };
            return ValidSize(s.height, s.width)
                       ? unless(ordered(s.scale) && ordered(s.ratio),
                                "scale and ratio must be [min, max], above 0")
                       : kBadSize;
          },
          [&](const Hflip& s) {
            return unless(s.probability >= 0 && s.probability <= 1,
                          "the probability must be from 0 to 1");
          },
          [&](const Normalize& s) {
            const bool paired =
                s.mean.size() == s.std.size() || std::min(s.mean.size(), s.std.size()) == 1;
            return unless(AllFinite(s.mean) && AllFinite(s.std) && paired &&
                              std::ranges::count(s.std, 0) == 0,
                          "needs as many means as stds, all finite, and no std of 0");
          },
          [&](const Scale& s) {
            return unless(std::isfinite(s.factor), "the factor must be finite");
          },
          [&](const Lut& s) {
            const bool finite = std::ranges::all_of(
                s.table, [](const auto& entry) { return std::isfinite(entry.second); });
            return unless(!s.table.empty() && finite && s.table.begin()->first >= -kWidestTable &&
                              s.table.rbegin()->first <= kWidestTable,
                          "needs finite values, for keys within a million of zero");
          },
          [&](const Columns& s) {
            return unless(!s.indices.empty() && std::ranges::min(s.indices) >= 0,
                          "needs columns, counted from 0");
          },
          [&](const Cast& s) {
            return unless(!IsText(s.dtype) && !IsComplex(s.dtype), "needs a real numeric dtype");
          },
          [&](const Chw&) { return std::string(); },
          [&](const auto& s) { return unless(ValidSize(s.height, s.width), kBadSize); }},
      step);
}

}  // namespace sureload
