#include <CLI/CLI.hpp>
#include <array>
#include <cstdio>
#include <new>

#include "sureload/errors.h"
#include "tools/command/outputs.h"
#include "tools/command/terminal.h"
#include "tools/command/verbs.h"
#include "values/text.h"

namespace sureload {
namespace {

constexpr const char* kExamples = R"(Examples:
  sureload check /data/photos                  find the bad files in a folder
  sureload infer /data/photos > photos.yaml    draft a spec
  sureload index photos.yaml                   record checksums, so that later damage is caught
  sureload load photos.yaml --batch-size 8     run it as training would
  sureload log sureload-logs                   see what was dropped, why, and what to do
  sureload explain sureload-logs --epoch 80 --step 1370
  sureload run train.py                        guard the DataLoaders of a PyTorch script

A small spec:
  root: /data/photos
  manifest: photos.manifest
  fields:
    image: {path: "{label}/{name}.jpg", collate: list}
    label: {class: "{label}"}

Exit status: 0 fine; 1 bad data was found, or stopped the run; 2 wrong use, spec or environment.)";

constexpr const char* kThreadsHelp = "Decode threads (default: one for each usable CPU)";

CLI::Validator AtLeast(std::int64_t least) {
  return {[least](const std::string& text) {
            const auto number = ParseInteger(text);
            return number && *number >= least ? ""
                                              : "expected a whole number from " +
                                                    std::to_string(least) + " up, not " + text;
          },
          ""};
}

CLI::App* AddLoad(CLI::App& app, LoadArguments& arguments) {
  CLI::App* verb = app.add_subcommand("load", "Run the loader as training would");
  LoaderOptions& loader = arguments.loader;
  verb->add_option("SPEC", arguments.spec, "The dataset's YAML spec")->required();
  verb->add_option("--batch-size", loader.batch_size, "Samples in a batch, on each rank")
      ->capture_default_str()
      ->check(AtLeast(1));
  verb->add_option("--epochs", arguments.epochs, "Passes over the data")
      ->capture_default_str()
      ->check(AtLeast(1));
  verb->add_flag("--shuffle", loader.shuffle, "Use a new order in each epoch");
  verb->add_option("--seed", loader.seed, "Seeds the order and the substitutes")
      ->capture_default_str()
      ->check(AtLeast(0));
  verb->add_flag("--drop-last", loader.drop_last, "Drop an epoch's last batch if it is short");
  verb->add_option("--threads", loader.threads, kThreadsHelp)->check(AtLeast(0));
  verb->add_option("--rank", loader.rank, "This process's rank, from 0")
      ->capture_default_str()
      ->check(AtLeast(0));
  verb->add_option("--world-size", loader.world_size, "The number of ranks")
      ->capture_default_str()
      ->check(AtLeast(1));
  verb->add_option("--policy", arguments.policy,
                   "replace, skip or fail, in place of the spec's on_bad");
  verb->add_option("--log", loader.log, "The folder for the rejection log")->capture_default_str();
  verb->add_option("--state", arguments.state,
                   "Resume from this file if it exists, and save the position to it on stopping");
  verb->add_flag("--json", arguments.json, "Print a line of JSON for each batch");
  verb->add_option("--preview", arguments.preview,
                   "Only draw the first samples, as augmented, into this HTML file")
      ->excludes("--json", "--state");
  verb->footer(
      "Examples:\n  sureload load drive.yaml --batch-size 8 --shuffle --epochs 2\n"
      "  sureload load drive.yaml --preview p.html   see whether the spec is right\n"
      "  sureload load drive.yaml --policy fail      stop at the first bad sample");
  return verb;
}

CLI::App* AddAudit(CLI::App& app, const char* name, const char* description,
                   AuditArguments& arguments) {
  CLI::App* verb = app.add_subcommand(name, description);
  verb->add_option("TARGET", arguments.target,
                   "A spec, or a folder or s3:// prefix in which each file is a sample")
      ->required();
  verb->add_option("--manifest", arguments.manifest, "The manifest, in place of the spec's");
  verb->add_option("--log", arguments.log, "Also write the faults to a log in this folder");
  verb->add_option("--run", arguments.run, "The run's name in that log, for parts to share");
  verb->add_option("--shard", arguments.shard, "Do only part I of N, from 0, as in a Slurm array")
      ->type_name("I/N");
  verb->add_option("--threads", arguments.threads, kThreadsHelp)->check(AtLeast(0));
  verb->add_flag("--json", arguments.json, "Print a log record for each fault");
  verb->add_option("--html", arguments.html,
                   "Also write a report with pictures, as one page that works offline")
      ->type_name("FILE");
  verb->add_flag("--duplicates", arguments.duplicates,
                 "List all files with the same contents, not only a few");
  return verb;
}

CLI::App* AddCache(CLI::App& app, CacheArguments& arguments) {
  CLI::App* verb =
      app.add_subcommand("cache", "Say how much room the spec's decoded cache needs, and fill it");
  verb->add_option("SPEC", arguments.spec, "A spec whose `cache` has `store: decoded`")->required();
  verb->add_flag("--dry-run", arguments.dry_run, "Only say how much room it needs");
  verb->add_option("--threads", arguments.threads, kThreadsHelp)->check(AtLeast(0));
  verb->footer("Example:\n  sureload cache drive.yaml");
  return verb;
}

CLI::App* AddLog(CLI::App& app, LogArguments& arguments) {
  CLI::App* verb =
      app.add_subcommand("log", "Say what a run dropped, why, whether it matters, and what to do");
  verb->add_option("LOGDIR", arguments.log, "The log's folder, or one of its files")
      ->capture_default_str();
  auto* json = verb->add_flag("--json", arguments.json,
                              "Print the records of all ranks and restarts, merged");
  auto* csv = verb->add_flag("--csv", arguments.csv, "Print the same as a table")->excludes(json);
  verb->add_flag("--exclude-list", arguments.exclude_list,
                 "Print the files that are damaged now, for a spec's `exclude`")
      ->excludes(json)
      ->excludes(csv);
  verb->add_option("--html", arguments.html,
                   "Also write a report with pictures, as one page that works offline")
      ->type_name("FILE");
  verb->add_flag("--follow", arguments.follow,
                 "Print records as a live run writes them, until Ctrl-C");
  verb->add_flag("--all", arguments.all, "List every file, not only the first 20");
  const auto filter = [&](const char* flag, auto& values, const char* help) {
    verb->add_option(flag, values, help)
        ->delimiter(',')
        ->allow_extra_args(false)
        ->group("Filters (repeat one, or use commas)");
  };
  filter("--run", arguments.runs, "A run's name");
  filter("--reason", arguments.reasons, "A reason code, such as truncated");
  filter("--field", arguments.fields, "A field's name");
  filter("--event", arguments.events,
         "rejected, recovered, repaired, kept, retried, start, epoch or stop");
  filter("--rank", arguments.ranks, "A rank");
  filter("--epoch", arguments.epochs, "An epoch");
  verb->footer(
      "Examples:\n  sureload log sureload-logs --html report.html\n"
      "  sureload log sureload-logs --exclude-list >> bad.txt    then add `exclude: bad.txt` to "
      "the spec\n"
      "  sureload log sureload-logs --json --reason truncated,corrupt");
  return verb;
}

CLI::App* AddExplain(CLI::App& app, ExplainArguments& arguments) {
  CLI::App* verb = app.add_subcommand(
      "explain", "Rebuild one batch of a past run from its log, and describe it");
  verb->add_option("LOGDIR", arguments.log, "The log's folder")->capture_default_str();
  verb->add_option("--epoch", arguments.epoch, "The epoch, from 0")->required()->check(AtLeast(0));
  verb->add_option("--step", arguments.step, "The step within that epoch, from 0")
      ->required()
      ->check(AtLeast(0));
  verb->add_option("--run", arguments.run, "The run's name, if the log holds several");
  verb->add_option("--rank", arguments.rank, "The rank")->capture_default_str()->check(AtLeast(0));
  verb->add_option("--save", arguments.save, "Write the batch's arrays, for np.load")
      ->type_name("FILE.npz");
  verb->add_flag("--json", arguments.json, "Print one line of JSON");
  verb->footer(
      "Example:\n  sureload explain sureload-logs --epoch 80 --step 1370 --save batch.npz");
  return verb;
}

int Dispatch(int argc, const char* const* argv) {
  CLI::App app("Loads training data, and never hands over a bad sample.", "sureload");
  app.set_version_flag("--version", "sureload " SURELOAD_VERSION);
  app.require_subcommand(0, 1);
  LoadArguments load;
  AuditArguments audit;
  std::string folder;
  std::string split;
  CLI::App* infer = app.add_subcommand("infer", "Print a commented draft of a spec for a folder");
  infer->add_option("FOLDER", folder, "The dataset's folder")->required();
  infer->add_option("--split", split, "Which of train, val and test to draft; by default, train");
  infer->footer("Example:\n  sureload infer /data/photos > photos.yaml");
  const CLI::App* load_verb = AddLoad(app, load);
  CLI::App* check = AddAudit(
      app, "check", "Read, verify, decode and check every file, and report all faults", audit);
  check->add_option("--policy", audit.policy,
                    "Try this in place of the spec's: an action, or a policy in YAML");
  check->footer(
      "Examples:\n  sureload check /data/photos\n  sureload check drive.yaml --json\n  sureload "
      "check drive.yaml --shard 3/16\n  sureload check drive.yaml --policy '{rules: [{reason: "
      "non_finite, action: drop_rows}]}'");
  CLI::App* index =
      AddAudit(app, "index", "Check, and write the files' checksums to a manifest", audit);
  index->add_flag("--update", audit.update,
                  "Accept files that have changed or gone since they were indexed");
  index->add_flag("--no-seek", audit.no_seek,
                  "Make no tables for seeking in JPEGs, which take up to 2% of their size");
  index->add_flag("--merge", audit.merge, "Join the parts that --shard wrote into the manifest")
      ->excludes("--shard");
  index->footer(
      "Examples:\n  sureload index drive.yaml\n  sureload index /data/photos --manifest "
      "photos.manifest\n  sureload index drive.yaml --shard 3/16     on each machine; then: "
      "sureload index drive.yaml --merge");
  CacheArguments cache;
  const CLI::App* cache_verb = AddCache(app, cache);
  LogArguments log;
  const CLI::App* log_verb = AddLog(app, log);
  ExplainArguments explain;
  const CLI::App* explain_verb = AddExplain(app, explain);
  // The Python package's command takes this verb before it gets here.
  const CLI::App* run =
      app.add_subcommand("run", "Run a Python script with every torch DataLoader guarded");
  app.footer(kExamples);

  if (argc > 1 && argv[1] == run->get_name())
    throw SpecError("`run` needs the Python package; install it, and use `python -m sureload run`");
  if (argc > 1 && argv[1][0] != '-') {
    std::vector<std::string_view> verbs;
    for (const CLI::App* verb : app.get_subcommands({})) verbs.emplace_back(verb->get_name());
    if (std::ranges::count(verbs, argv[1]) == 0)
      throw SpecError("unknown command \"" + std::string(argv[1]) + "\"; " +
                      Suggest(argv[1], verbs));
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kExitFine : kExitWrongUse;
  }
  RefuseToOverwrite(audit.html, Output::kReport);
  RefuseToOverwrite(log.html, Output::kReport);
  RefuseToOverwrite(load.preview, Output::kPreview);
  RefuseToOverwrite(explain.save, Output::kBatch);
  if (load_verb->parsed()) return RunLoad(load);
  if (check->parsed()) return RunCheck(audit);
  if (index->parsed()) return RunIndex(audit);
  if (cache_verb->parsed()) return RunCache(cache);
  if (infer->parsed()) return RunInfer(folder, split);
  if (log_verb->parsed()) return RunLog(log);
  if (explain_verb->parsed()) return RunExplain(explain);
  std::fputs(app.help().c_str(), stderr);
  return kExitWrongUse;
}

}  // namespace

int RunCommand(int argc, const char* const* argv) {
  try {
    return Dispatch(argc, argv);
  } catch (const PolicyError& error) {
    PrintNote(error.what());
    return kExitBadData;
  } catch (const std::bad_alloc&) {
    PrintNote("out of memory");
  } catch (const std::exception& error) {
    PrintNote(error.what());
  }
  return kExitWrongUse;
}

}  // namespace sureload
