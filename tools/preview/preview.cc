#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "loader/log/wording.h"
#include "loader/pipeline/engine.h"
#include "os/atomic_file.h"
#include "tools/preview/sample_drawing.h"
#include "tools/terminal.h"
#include "tools/verbs.h"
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
void KeepViewable(Spec& spec) {
  const auto erases = [](const Step& step) {
    return step.on_pixels() != nullptr && step.on_pixels()->takes_any_image();
  };
  for (Field& field : spec.fields) {
    field.collate = Collate::kList;
    field.pad_value = 0;
    const bool has_images = HoldsPixels(field) || (field.value.empty() && field.class_of.empty());
    if (!has_images && !HoldsRows(field)) continue;
    const Chain chain = ChainOf(field);
    field.transform.clear();
    field.steps.clear();
    for (const Link& link : chain) {
      const ValueStep* step = link.step->by_value();
      // Erasing may need the floats, which are then drawn between their extremes.
      const bool shows = step == nullptr || (step->gives_floats() && AnyStep(chain, erases)) ||
                         (!HoldsRows(field) && ListsWord("lut grayscale", link.type->name));
      if (shows) field.steps.push_back(Describe(link).dump());
    }
    if (field.steps.empty()) field.views.reset();
  }
}

}  // namespace

int RunPreview(Spec spec, const LoadArguments& arguments) {
  AtomicFile file(arguments.preview, "preview");
  KeepViewable(spec);
  std::string notes;
  LoaderOptions options = arguments.loader;
  options.batch_size = 1;
  options.log.clear();
  options.on_message = [&](Severity severity, const std::string& message) {
    PrintNote(message);
    notes += fmt::format(R"(<li class="{}">{}</li>)",
                         severity == Severity::kWarning ? "warning" : "note", EscapeHtml(message));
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
    for (const Batch::Entry& entry : batch->entries) values.push_back(entry.list[0]);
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
