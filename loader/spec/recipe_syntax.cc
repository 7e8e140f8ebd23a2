#include "loader/spec/recipe_syntax.h"

#include <nlohmann/json.hpp>

#include "loader/transforms/chain.h"

namespace sureload {

Coordinates ReadCoordinates(const Node& node) {
  if (!node.is_map()) node.Fail("expected keys, as in {format: xywh}");
  Coordinates coordinates;
  node.Read({
      {"format", [&](const Node& n) { coordinates.format = n.Choice<BoxFormat>(); }},
      {"normalized", [&](const Node& n) { coordinates.normalized = n.Bool(); }},
      {"columns", [&](const Node& n) { coordinates.columns = ReadIndices(n); }},
      {"visibility", [&](const Node& n) { coordinates.visibility = n.Integer(); }},
      {"mirrored", [&](const Node& n) { coordinates.mirrored = ReadIndices(n); }},
  });
  return coordinates;
}

Partition ReadPartition(const Node& node) {
  constexpr std::string_view kForm = R"(expected a part, as in {part: [0, 0.9], by: "{route}"})";
  if (!node.is_map()) node.Fail(kForm);
  std::vector<double> ends;
  std::string by;
  node.Read({{"part", [&](const Node& n) { ends = ReadNumbers(n); }},
             {"by", [&](const Node& n) { by = n.Text(); }}});
  if (ends.size() != 2) node.Fail(kForm);
  return {ends[0], ends[1], by};
}

SampleWeights ReadWeights(const Node& node) {
  SampleWeights weights;
  if (node.is_map()) {
    node.Read({{"balance", [&](const Node& n) { weights.balance = n.Text(); }}});
  } else {
    weights.value = node.Text();
  }
  if (weights.value.empty() && weights.balance.empty())
    node.Fail(R"(expected "{column}" in quotes, or {balance: FIELD})");
  return weights;
}

void DescribeRole(const Field& field, SpecJson& json) {
  if (field.role) json["role"] = Spell(*field.role);
  const auto& [format, normalized, columns, visibility, mirrored] = field.coordinates;
  if (format) json["coordinates"]["format"] = Spell(*format);
  if (normalized) json["coordinates"]["normalized"] = *normalized;
  if (!columns.empty()) json["coordinates"]["columns"] = columns;
  if (visibility) json["coordinates"]["visibility"] = *visibility;
  if (!mirrored.empty()) json["coordinates"]["mirrored"] = mirrored;
  if (field.background != 0) json["background"] = DescribeNumber(field.background);
  if (!field.rows_of.empty()) json["rows_of"] = field.rows_of;
  if (!field.matrix.empty()) json["matrix"] = field.matrix;
  if (field.channels != ChannelAxis::kLast) json["channels"] = Spell(field.channels);
  if (field.views) json["views"] = *field.views;
}

void DescribeRecipe(const Spec& spec, SpecJson& json) {
  if (spec.samples_kind == SamplesKind::kCoco) json["samples"] = {{"coco", spec.samples}};
  if (!spec.include.empty()) json["include"] = spec.include;
  if (spec.split) {
    json["split"]["part"] = {spec.split->from, spec.split->to};
    if (!spec.split->by.empty()) json["split"]["by"] = spec.split->by;
  }
  if (!spec.weights.value.empty()) json["weights"] = spec.weights.value;
  if (!spec.weights.balance.empty()) json["weights"]["balance"] = spec.weights.balance;
  for (const Link& link : AugmentOf(spec)) json["augment"].push_back(Describe(link));
}

}  // namespace sureload
