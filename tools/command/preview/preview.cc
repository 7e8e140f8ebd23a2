#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "loader/pipeline/collate.h"
#include "loader/pipeline/engine.h"
#include "os/atomic_file.h"
#include "tools/command/preview/sample_drawing.h"
#include "tools/command/terminal.h"
#include "tools/command/verbs.h"
#include "values/text.h"

namespace sureload {
namespace {

constexpr std::int64_t kPreviewed = 24;

constexpr std::string_view kPreviewHead = R"html(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>sureload preview</title>
<style>
:root { color-scheme: light dark; font: 14px/1.45 system-ui, sans-serif; overflow-wrap: anywhere; }
body { margin: 20px; }
h1 { margin: 0; font-size: 22px; }
h2 { margin: 0 0 8px; font-size: 15px; }
main, .panels { display: flex; flex-wrap: wrap; gap: 12px; }
section { padding: 12px; border: 1px solid #8886; border-radius: 8px; }
section ul { width: 0; min-width: max(100%, 12em); margin: 6px 0 0; padding: 0; list-style: none; }
figure { width: 300px; max-width: 100%; margin: 0; }
figcaption { opacity: 0.7; font-size: 12px; }
svg { display: block; width: 100%; max-height: 400px; image-rendering: pixelated; }
polygon, circle { fill: none; stroke: #2f6; stroke-width: 2; vector-effect: non-scaling-stroke; }
text { fill: #fff; stroke: #000; stroke-width: 2; paint-order: stroke; font-size: 11px; }
.warning { color: #d33; }
</style>
)html";

// Takes out the steps that only ready values for a model. Draws go by name, so they stay the same.
// Gives the normalisations that it had to leave in, by field.
std::map<std::string, StepPointer> KeepViewable(Spec& spec) {
  std::map<std::string, StepPointer> undone;
  const auto on_values = [](const Link& link) { return link.step->by_value() != nullptr; };
  for (Field& field : spec.fields) {
    if (!HasPlace(field) && !(field.value.empty() && field.class_of.empty())) continue;
    const Chain chain = ChainOf(field);
    field.transform.clear();
    for (auto link = chain.begin(); link != chain.end(); ++link) {
      const bool needed = !std::all_of(link, chain.end(), on_values) && link->type != &kChwStep;
      if (!needed && (HoldsRows(field) || !ListsWord("lut grayscale", link->type->name))) continue;
      field.transform.push_back(Describe(*link).dump());
      if (on_values(*link)) undone.erase(field.name);
      if (link->type == &kNormalizeStep) undone[field.name] = link->step;
    }
    if (field.transform.empty()) field.views.reset();
  }
  return undone;
}

// Of a batch with one sample.
Array OnlyValue(const Batch& batch, const Field& field) {
  const Batch::Entry& entry = *std::ranges::find(batch.entries, field.name, &Batch::Entry::name);
  if (entry.is_list) return entry.list[0];
  return field.collate == Collate::kConcat ? entry.array : StackSlot(entry.array, 0);
}

Array Denormalized(const Array& array, const ValueStep& step) {
  Array levels(DType::kUint8, array.shape());
  for (std::size_t i = 0; i < array.size(); ++i) {
    const double share = step.Undo(array.values<float>()[i], i);
    levels.values<std::uint8_t>()[i] = share > 0 ? std::lround(255 * std::min(share, 1.0)) : 0;
  }
  return levels;
}

}  // namespace

int RunPreview(Spec spec, const LoadArguments& arguments) {
  AtomicFile file(arguments.preview, "preview");
  const auto normalized = KeepViewable(spec);
  std::string notes;
  LoaderOptions options = arguments.loader;
  options.batch_size = 1;
  options.log.clear();
  options.on_message = [&](Severity severity, const std::string& message) {
    PrintNote(message);
    std::string lines;
    for (const std::string_view line : Split(message, '\n')) lines += EscapeHtml(line) + "<br>";
    notes += fmt::format(R"(<li class="{}">{}</li>)",
                         severity == Severity::kWarning ? "warning" : "note", lines);
  };
  const auto dataset = std::make_shared<Dataset>(spec, DatasetOptions{});
  for (Field& field : spec.fields) {
    if (!field.class_of.empty()) field.classes = ClassesOf(*dataset).at(field.name);
  }
  Engine engine(dataset, options, {.last_epoch = arguments.epochs - 1});
  std::string sections;
  std::int64_t drawn = 0;
  while (drawn < kPreviewed && engine.ledger().state().epoch < arguments.epochs) {
    const std::optional<Batch> batch = engine.Poll(std::chrono::seconds(1)).batch;
    if (!batch) continue;
    std::vector<Array> values;
    for (const Field& field : spec.fields) {
      const auto step = normalized.find(field.name);
      const Array value = OnlyValue(*batch, field);
      values.push_back(step == normalized.end() ? value
                                                : Denormalized(value, *step->second->by_value()));
    }
    sections +=
        fmt::format("<section><h2>{}</h2>{}</section>\n",
                    EscapeHtml(dataset->index.Name(batch->ids[0])), DrawSample(spec, values));
    ++drawn;
  }
  engine.Stop();
  file.Write(kPreviewHead);
  file.Write(
      fmt::format("<h1>{}</h1>\n<p>{} of {}, as training would get "
                  "them.</p><ul>{}</ul>\n<main>\n{}</main>\n</html>\n",
                  EscapeHtml(arguments.spec), Count(drawn, "draw"),
                  Count(dataset->index.size(), "sample"), notes, sections));
  file.Commit();
  PrintLine(Printable(fmt::format("Wrote {} with {}.", arguments.preview, Count(drawn, "sample"))));
  return kExitFine;
}

}  // namespace sureload
