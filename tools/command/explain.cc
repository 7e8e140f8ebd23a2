#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "codecs/npz_writer.h"
#include "loader/log/json_line.h"
#include "loader/log/wording.h"
#include "loader/pipeline/engine.h"
#include "loader/spec/parse.h"
#include "os/atomic_file.h"
#include "sureload/errors.h"
#include "tools/command/batch_json.h"
#include "tools/command/terminal.h"
#include "tools/command/verbs.h"
#include "values/elements.h"
#include "values/text.h"

namespace sureload {
namespace {

using Json = nlohmann::ordered_json;

std::string ChooseRun(const ExplainArguments& arguments) {
  std::vector<LogEntry> runs;
  for (const LogEntry& start : ReadStarts(arguments.log)) {
    if (start.loader != "check" && std::ranges::count(runs, start.run, &LogEntry::run) == 0)
      runs.push_back(start);
  }
  if (runs.empty()) throw SpecError(fmt::format("{} holds no loader's log", arguments.log));
  if (arguments.run.empty() && runs.size() == 1) return runs[0].run;
  if (std::ranges::count(runs, arguments.run, &LogEntry::run) > 0) return arguments.run;
  std::string message = arguments.run.empty()
                            ? fmt::format("{} holds {} runs", arguments.log, runs.size())
                            : fmt::format("{} holds no run {}", arguments.log, arguments.run);
  message += "; choose one with --run:";
  for (const LogEntry& start : runs) {
    message += fmt::format("\n  {}  started {}, {}, batch size {}, {}", PrintableLine(start.run),
                           start.time, Count(start.samples, "sample"), start.batch_size,
                           Count(start.world_size, "rank"));
    if (const std::string loader = DescribeLoader(start); !loader.empty())
      message += "; " + PrintableLine(loader);
  }
  throw SpecError(message);
}

// The dataset as the run saw it, as far as the log can restore that.
std::shared_ptr<Dataset> Reopen(const std::string& log, const LogEntry& start) {
  const Json settings = Json::parse(start.line);
  if (start.loader != "native" || start.sampler || settings.value("rows_from_python", false) ||
      settings.value("map", false) || !settings.contains("spec")) {
    throw SpecError(
        fmt::format("the samples or the order of {} came from Python; make the same loader there, "
                    "and call loader.replay(epoch, step)",
                    start.run));
  }
  if (settings.value("custom_code", false))
    throw SpecError(
        fmt::format("{} used a codec, a check or a file system of its own, which a log cannot hold",
                    start.run));
  Spec spec = ParseLoggedSpec(settings["spec"].dump());
  for (Field& field : spec.fields) {
    if (!field.class_of.empty()) field.classes = settings.at("classes").at(field.name);
  }
  if (!spec.manifest.empty() && !std::filesystem::exists(spec.manifest))
    PrintNote(
        fmt::format("{} has gone, so no checksums are compared", std::exchange(spec.manifest, "")));
  DatasetOptions options{.measure = true};
  if (settings.contains("excluded"))
    options.excluded = settings["excluded"].get<std::vector<std::int64_t>>();
  auto dataset = std::make_shared<Dataset>(spec, options);
  if (dataset->index.Fingerprint() == start.dataset) return dataset;

  // Deleting the bad files is a natural thing to have done since, and the log names those.
  std::set<std::string> named;
  ForEachFault(
      log, [&](const LogEntry& other) { return other.dataset == start.dataset; },
      [&](const LogEntry& fault) { named.insert(fault.path); });
  options.gone.assign(named.begin(), named.end());
  const std::int64_t now = dataset->index.size();
  dataset = std::make_shared<Dataset>(spec, options);
  if (dataset->index.Fingerprint() == start.dataset) return dataset;
  throw SpecError(
      fmt::format("the dataset has changed since {}: it had {}, and has {} now{}. The order "
                  "depends on them all, "
                  "so no step can be rebuilt until they are as they were",
                  start.run, Count(start.samples, "sample"), now,
                  now == start.samples ? ", with other names" : ""));
}

Json Statistics(const Batch::Entry& entry) {
  const auto arrays = entry.is_list ? std::span(entry.list) : std::span(&entry.array, 1);
  Json json = {{"dtype", Name(arrays[0].dtype())}};
  if (IsText(arrays[0].dtype())) return json;
  Extent extent;
  long double sum = 0;
  long double squares = 0;
  std::int64_t count = 0;
  for (const Array& array : arrays) {
    extent.Add(Measure(array));
    VisitScalar(array.dtype(), [&]<typename T>(T) {
      for (const T scalar : Scalars<T>(array)) {
        const auto value = static_cast<long double>(Widen(scalar));
        if (!std::isfinite(value)) continue;
        sum += value;
        squares += value * value;
        ++count;
      }
    });
  }
  if (count > 0) {
    const long double mean = sum / count;
    json.update(
        {{"min", extent.min},
         {"max", extent.max},
         {"mean", static_cast<double>(mean)},
         {"std", static_cast<double>(std::sqrt(std::max(squares / count - mean * mean, 0.0L)))}});
  }
  json["non_finite"] = extent.non_finite;
  // Mixed precision leaves whole numbers, such as token ids, as they are.
  json["fits_float16"] = !IsFloat(arrays[0].dtype()) ||
                         (extent.non_finite == 0 &&
                          std::max(-extent.min, extent.max) <= LargestFinite(DType::kFloat16));
  return json;
}

void PrintForPeople(const Json& report, const Batch& batch, const PastStep& past) {
  const auto print = [](const std::string& line) { PrintLine(PrintableLine(line)); };
  print(fmt::format("Run {}, rank {}, epoch {}, step {}: {}, digest {}", past.start.run,
                    past.start.rank, batch.epoch, batch.step,
                    Count(std::ssize(batch.ids), "sample"), batch.Digest()));
  PrintLine("\nFields");
  for (const Batch::Entry& entry : batch.entries) {
    const Json& field = report["fields"][entry.name];
    std::string line = fmt::format("  {}: {} {}", entry.name, field["dtype"].get<std::string>(),
                                   entry.is_list ? fmt::format("in a list of {}", entry.list.size())
                                                 : ToString(entry.array.shape()));
    if (field.contains("min")) {
      line += fmt::format(", from {:.6g} to {:.6g}, mean {:.6g}, std {:.6g}",
                          field["min"].get<double>(), field["max"].get<double>(),
                          field["mean"].get<double>(), field["std"].get<double>());
    }
    if (const std::int64_t bad = field.value("non_finite", std::int64_t{0}); bad > 0) {
      line += fmt::format(", {} NOT FINITE", bad);
    } else if (!field.value("fits_float16", true)) {
      line += ", too large for float16";
    }
    print(line);
  }
  PrintLine("\nSamples");
  for (std::size_t i = 0; i < batch.ids.size(); ++i) {
    print(fmt::format("  {} (id {}{}{}): {}", report["names"][i].get<std::string>(), batch.ids[i],
                      batch.replaced[i] ? ", a substitute" : "",
                      batch.padding[i] ? ", padding" : "",
                      fmt::join(report["files"][i].get<std::vector<std::string>>(), ", ")));
  }
}

void PrintFaults(const PastStep& past) {
  if (!past.faults.empty()) PrintLine("\nFaults at this step");
  for (const LogEntry& fault : past.faults)
    PrintLine(PrintableLine(
        fmt::format("  {} {}: {}", fault.event, fault.name, Describe(ToFinding(fault)))));
}

void Save(const Batch& batch, const std::string& path) {
  std::vector<std::pair<std::string, Array>> arrays;
  for (const Batch::Entry& entry : batch.entries) {
    if (!entry.is_list) arrays.emplace_back(entry.name, entry.array);
    for (std::size_t i = 0; i < entry.list.size(); ++i)
      arrays.emplace_back(fmt::format("{}.{}", entry.name, i), entry.list[i]);
  }
  AtomicFile file(path, "batch");
  WriteNpz(arrays, [&](std::string_view bytes) { file.Write(bytes); });
  file.Commit();
}

Json Report(const Batch& batch, const Dataset& dataset) {
  Json report = BatchJson(batch);
  for (const std::int64_t id : batch.ids) {
    report["names"].push_back(dataset.index.Name(id));
    report["files"].push_back(dataset.index.Files(id));
  }
  for (const Batch::Entry& entry : batch.entries) report["fields"][entry.name] = Statistics(entry);
  return report;
}

}  // namespace

int RunExplain(const ExplainArguments& arguments) {
  const std::string run = ChooseRun(arguments);
  const std::string where = fmt::format("epoch {}, step {}", arguments.epoch, arguments.step);
  const auto past = FindStep(
      arguments.log,
      [&](const LogEntry& start) { return start.run == run && start.rank == arguments.rank; },
      arguments.epoch, arguments.step);
  if (!past) {
    throw SpecError(
        fmt::format("rank {} of {} never took {}; epochs and steps count from 0, and each epoch's "
                    "steps start again",
                    arguments.rank, run, where));
  }
  const LogEntry& start = past->start;
  if (past->stopped) {
    PrintNote(fmt::format("the policy stopped {} at {}, so it had no batch", run, where));
    if (!arguments.json) PrintFaults(*past);
    return kExitBadData;
  }
  const auto dataset = Reopen(arguments.log, start);
  Engine engine(dataset,
                {.batch_size = static_cast<int>(start.batch_size),
                 .shuffle = start.shuffle,
                 .seed = start.seed,
                 .drop_last = start.drop_last,
                 .rank = arguments.rank,
                 .world_size = static_cast<int>(start.world_size),
                 .log = "",
                 .on_message = [](Severity, const std::string&) {}},
                {});
  const auto replay = engine.StartReplay(arguments.epoch, arguments.step, &*past, nullptr);
  while (!replay->Advance(std::chrono::seconds(1))) {
  }
  if (!past->reached)
    PrintNote(fmt::format("the log does not show that the run reached {}", where));

  const std::optional<Batch>& batch = replay->result().batch;
  Json report =
      batch ? Report(*batch, *dataset)
            : Json{{"epoch", arguments.epoch}, {"step", arguments.step}, {"ids", Json::array()}};
  report.update({{"run", run},
                 {"rank", arguments.rank},
                 {"faults", Json::array()},
                 {"changed", replay->changes()}});
  for (const LogEntry& fault : past->faults) report["faults"].push_back(Json::parse(fault.line));
  if (arguments.json) {
    PrintLine(JsonLine(report));
  } else {
    if (!replay->changes().empty())
      PrintLine(replay->differs()
                    ? "This is NOT the batch of that step, as files have changed since"
                    : "This may not be the batch of that step, as files have changed since");
    for (const std::string& change : replay->changes()) PrintLine("  " + PrintableLine(change));
    batch ? PrintForPeople(report, *batch, *past)
          : PrintLine(fmt::format("No sample is left in {}, so it has no batch.", where));
    PrintFaults(*past);
  }
  if (batch && !arguments.save.empty()) Save(*batch, arguments.save);
  return replay->differs() ? kExitBadData : kExitFine;
}

}  // namespace sureload
