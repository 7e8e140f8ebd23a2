#include "loader/pipeline/admission.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <chrono>
#include <nlohmann/json.hpp>

#include "loader/log/json_line.h"
#include "loader/pipeline/learner.h"
#include "loader/samples/class_numbers.h"
#include "loader/spec/validate.h"
#include "sureload/errors.h"

namespace sureload {
namespace {

std::optional<Refusal> FindClassClash(const Dataset& dataset) {
  const Spec& spec = dataset.spec;
  Numbering numbering{.source = dataset.own_rows ? "rows from Python" : spec.samples,
                      .chosen = true,
                      .fingerprint = dataset.own_rows ? dataset.index.Fingerprint() : ""};
  std::vector<std::string> names;
  for (std::size_t i = 0; i < spec.fields.size(); ++i) {
    const Field& field = spec.fields[i];
    if (const auto patterns = PathPatterns(field); numbering.source.empty() && !patterns.empty())
      numbering.source = JoinPath(spec.root, patterns[0]);
    if (field.class_of.empty()) continue;
    names.push_back(field.name);
    numbering.fields.push_back(dataset.index.source(i).classes());
    numbering.chosen &= !field.classes.empty();
    // Rows with no files are named by their numbers, which tell two tables apart poorly.
    if (dataset.own_rows)
      numbering.fingerprint += field.classes.empty() ? JsonLine(numbering.fields.back()) : "";
  }
  numbering.fingerprint += fmt::format("{}", fmt::join(spec.shards, " "));
  const auto clash = names.empty() ? std::nullopt : RegisterNumbering(std::move(numbering));
  if (!clash) return std::nullopt;
  if (clash->both.empty()) {
    return Refusal{"fields." + names[clash->field],
                   clash->description +
                       ", which writes its name differently; write the names alike, or give each "
                       "loader `classes` in its own spelling, with each class in the same place"};
  }
  return Refusal{"fields." + names[clash->field],
                 fmt::format("{}; give the field `classes: {}` in both, or in each a list of its "
                             "own if they are unrelated",
                             clash->description, JsonLine(clash->both))};
}

}  // namespace

void Admit(Dataset& dataset) {
  std::vector<Refusal> refusals = dataset.Refusals();
  const auto clash = refusals.empty() ? FindClassClash(dataset) : std::nullopt;
  if (refusals.empty() && !clash) return;
  // Nobody would call the user's function yet.
  if (!dataset.map) {
    try {
      SampleLoader loader(dataset, 0, {.cache = SampleLoader::Caching::kIgnore});
      Learner learner(dataset, loader, false);
      while (!learner.Advance(std::chrono::hours(1))) {
      }
      refusals = learner.refusals();
    } catch (const OutageError& outage) {
      refusals.push_back({"root", outage.what()});
    }
  }
  if (clash) refusals.push_back(*clash);
  Refuse(dataset.spec.origin, refusals);
}

}  // namespace sureload
