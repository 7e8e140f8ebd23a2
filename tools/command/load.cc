#include <fmt/core.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "loader/log/json_line.h"
#include "loader/log/wording.h"
#include "loader/pipeline/engine.h"
#include "loader/spec/parse.h"
#include "loader/syntax/text_file.h"
#include "os/atomic_file.h"
#include "sureload/errors.h"
#include "tools/command/batch_json.h"
#include "tools/command/terminal.h"
#include "tools/command/verbs.h"
#include "values/text.h"

namespace sureload {
namespace {

void RestoreFrom(const std::string& path, Engine& engine) {
  if (path.empty() || !std::filesystem::exists(path)) return;
  const std::string text = ReadTextFile(path, "saved state");
  try {
    engine.Restore(State::FromJson(text));
  } catch (const SpecError& error) {
    throw SpecError(fmt::format("{}: {}", path, error.what()));
  }
}

void SaveTo(const std::string& path, Engine& engine) {
  if (path.empty()) return;
  AtomicFile file(path, "state");
  file.Write(engine.ledger().Save().ToJson() + "\n");
  file.Commit();
}

}  // namespace

int RunLoad(const LoadArguments& arguments) {
  if (std::filesystem::is_directory(arguments.spec)) {
    throw SpecError(fmt::format(
        "{0} is a folder, but `load` needs a spec; `sureload infer {0} > spec.yaml` drafts one",
        arguments.spec));
  }
  Spec spec = Spec::FromFile(arguments.spec);
  if (!arguments.policy.empty()) OverridePolicy(arguments.policy, spec.policy);
  if (!arguments.preview.empty()) return RunPreview(std::move(spec), arguments);
  std::optional<ProgressBar> bar;
  Tally tally;
  LoaderOptions options = arguments.loader;
  options.on_record = [&](const Record& record) { tally.Add(record); };
  options.on_message = [&](Severity, const std::string& message) {
    if (bar) bar->Clear();
    PrintNote(message);
  };
  Engine engine(std::make_shared<Dataset>(std::move(spec), DatasetOptions{}), options,
                {.last_epoch = arguments.epochs - 1});
  RestoreFrom(arguments.state, engine);
  // A place that cannot be written is better found now than when the position would be lost.
  if (!arguments.state.empty()) const AtomicFile trial(arguments.state, "state");

  const StopRequest stop;
  const State& state = engine.ledger().state();
  const Stats& stats = engine.ledger().stats();
  const auto samples_left = [&] {
    return ((arguments.epochs - state.epoch) * state.samples - state.position + options.world_size -
            1) /
           options.world_size;
  };
  const std::int64_t total = samples_left();
  bar.emplace(total, "samples");
  std::int64_t batches = 0;
  try {
    while (state.epoch < arguments.epochs && !StopRequest::requested()) {
      const Engine::Polled polled = engine.Poll(std::chrono::milliseconds(100));
      batches += polled.batch ? 1 : 0;
      if (polled.batch && arguments.json) {
        bar->Clear();
        PrintLine(JsonLine(BatchJson(*polled.batch)));
      }
      bar->Update(total - samples_left(), stats.rejected);
    }
  } catch (const Error&) {
    SaveTo(arguments.state, engine);
    throw;
  }
  const double seconds = bar->seconds();
  bar->Clear();
  engine.Stop();
  SaveTo(arguments.state, engine);

  if (StopRequest::requested())
    PrintNote(fmt::format("interrupted in epoch {}, at position {}", state.epoch, state.position));
  if (!arguments.json) {
    PrintLine(fmt::format("Loaded {} in {:.1f} s ({:.0f} samples a second): {}",
                          Count(batches, "batch"), seconds,
                          static_cast<double>(stats.delivered) / seconds, Describe(stats)));
    if (stats.unverified > 0)
      PrintLine(fmt::format("{} had no checksum to compare; `sureload index` records them.",
                            Count(stats.unverified, "read")));
    if (!tally.empty()) PrintLine(Printable(tally.ToString()));
    if (!tally.empty() && !options.log.empty())
      PrintLine(
          Printable(fmt::format("`sureload log {}` says more, and what to do.", options.log)));
  }
  return StopRequest::requested() ? StopRequest::exit_status() : kExitFine;
}

}  // namespace sureload
