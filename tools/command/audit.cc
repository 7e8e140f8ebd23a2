#include "tools/command/audit.h"

#include <fmt/core.h>

#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>
#include <unordered_set>

#include "loader/log/json_line.h"
#include "loader/log/wording.h"
#include "loader/pipeline/engine.h"
#include "loader/spec/describe.h"
#include "loader/spec/parse.h"
#include "loader/spec/validate.h"
#include "loader/syntax/text_file.h"
#include "sureload/errors.h"
#include "tools/command/duplicates.h"
#include "tools/command/forecast.h"
#include "tools/command/report/html.h"
#include "tools/command/report/second_look.h"
#include "tools/command/terminal.h"
#include "values/hash.h"
#include "values/text.h"

namespace sureload {
namespace {

namespace fs = std::filesystem;
constexpr std::chrono::milliseconds kPoll(100);

// Each task of a Slurm array has a job id of its own, but together they are one run.
std::string RunName(const Spec& spec, const AuditArguments& arguments) {
  const char* array = std::getenv("SLURM_ARRAY_JOB_ID");
  return arguments.run.empty() && array != nullptr
             ? fmt::format("{}-check-{}", LabelOf(spec), array)
             : arguments.run;
}

// Every Nth sample from I on. Those in shards go in the order of their bytes, which a stream needs.
std::vector<std::uint32_t> Itinerary(const Dataset& dataset,
                                     std::pair<std::int64_t, std::int64_t> shard) {
  std::vector<std::uint32_t> ids;
  for (std::int64_t id = shard.first; id < dataset.index.size(); id += shard.second)
    ids.push_back(id);
  if (!dataset.storage.shards) return ids;
  std::vector<std::tuple<std::string_view, std::uint64_t, std::uint32_t>> places;
  for (const std::uint32_t id : ids) {
    const std::vector<std::string> files = dataset.index.Files(id);
    const ManifestEntry place =
        dataset.storage.shards->Find(files.empty() ? "" : files[0]).value_or(ManifestEntry{});
    places.emplace_back(place.shard, place.offset, id);
  }
  std::ranges::sort(places);
  std::ranges::transform(places, ids.begin(), [](const auto& place) { return std::get<2>(place); });
  return ids;
}

bool IsOwn(const std::string& path, const std::string& manifest) {
  return !manifest.empty() &&
         (path == manifest || path == SeekPathOf(manifest) || path == BlockPathOf(manifest));
}

class Auditor {
 public:
  Auditor(Dataset& dataset, const AuditArguments& arguments)
      : dataset_(dataset),
        arguments_(arguments),
        of_folder_(dataset.plans[0].takes_every_array),
        shard_(ParseShard(arguments.shard)),
        loader_(dataset, arguments.threads, {.hash_all = true}),
        bar_((dataset.index.size() - shard_.first + shard_.second - 1) / shard_.second,
             of_folder_ ? "files" : "samples"),
        ledger_({{.rank = static_cast<int>(shard_.first),
                  .world_size = static_cast<int>(shard_.second),
                  .log = arguments.log,
                  .run = RunName(dataset.spec, arguments),
                  .on_record = [this](const Record& record) { Print(record); },
                  .on_message = [](Severity, const std::string&) {}},
                 std::nullopt,
                 LabelOf(dataset.spec) + "-check",
                 "",
                 dataset.index.Fingerprint(),
                 dataset.index.size(),
                 [&dataset](std::int64_t id) { return dataset.index.Name(id); },
                 [&dataset](std::int64_t id) { return dataset.index.ClassesOf(id); },
                 arguments.html.empty() ? std::function<void(const std::string&)>()
                                        : [this](const std::string& line) { Remember(line); }}) {
    if (!arguments.html.empty()) html_.emplace(arguments.html, "report");
  }

  AuditResult Run(const std::string& own_file, const SampleObserver& observer) {
    const StopRequest stop;
    // A manifest would hide for good what its listing lacks.
    if (observer) Refuse(dataset_.spec.origin, dataset_.ListingRefusals());
    for (const std::string& note : dataset_.Notes()) PrintNote(note);
    for (const std::string& warning : dataset_.Warnings()) PrintNote(warning);
    ledger_.Start([this] {
      return JsonLine({{"loader", "check"},
                       {"spec", Describe(dataset_.spec)},
                       {"classes", ClassesOf(dataset_)}});
    });
    const std::vector<Finding> damage =
        shard_.first == 0 ? dataset_.ShardFindings() : std::vector<Finding>();
    bad_shards_ = std::ranges::count(damage, Event::kRejected, &Finding::event);
    ledger_.Note({{0, Candidate::kNoSample}, damage});
    Learn();
    SampleStream stream(dataset_, loader_, SampleStream::Keep::kVerdicts);
    const std::vector<std::uint32_t> ids = Itinerary(dataset_, shard_);
    auto next = ids.begin();
    while (!StopRequest::requested()) {
      for (; next != ids.end() && !stream.full(); ++next) {
        if (!of_folder_ || !IsOwn(dataset_.index.Name(*next), own_file)) stream.Push({0, *next});
      }
      if (stream.empty()) break;
      if (auto sample = stream.Pop(kPoll); sample && (!observer || observer(*sample)))
        Count(*sample);
      bar_.Update(samples_, bad_samples_);
    }
    bar_.Clear();
    for (const std::string& warning : dataset_.TakeWarnings()) PrintNote(warning);
    if (StopRequest::requested()) {
      ledger_.Flush();
      PrintNote("interrupted; this is what was found so far");
    } else {
      ledger_.MoveTo(1, true);
    }
    Summarize();
    Conclude(!observer);
    if (StopRequest::requested()) return {StopRequest::exit_status(), true};
    if (!refusals_.empty()) {
      Report(arguments_,
             "A loader would refuse this spec:\n" + Describe(dataset_.spec.origin, refusals_));
    }
    if (bad_samples_ + bad_shards_ > 0) return {kExitBadData};
    return {refusals_.empty() || observer ? kExitFine : kExitWrongUse};
  }

 private:
  // A sample of an odd size is a fault that a run would meet. Sizes that really vary are not.
  void Learn() {
    refusals_ = dataset_.Refusals();
    // Its samples come from all over, and each would start a stream again.
    if (dataset_.storage.shards && !dataset_.storage.shards->index().compressed.empty())
      return PrintNote(
          "compressed shards are read in order, so sizes are not compared between samples; `load` "
          "needs them unpacked");
    Learner learner(dataset_, loader_, true);
    while (!learner.Advance(kPoll)) {
      if (StopRequest::requested()) return;
    }
    refusals_ = learner.refusals();
    if (!learner.report().empty()) PrintNote(learner.report());
    for (const auto& [key, conflict] : learner.conflicts())
      PrintNote(fmt::format("with a batch size over 1, {}: {}", key, conflict));
    for (const Try& recovered : learner.recoveries()) ledger_.Note(recovered);
  }

  void Count(const Sample& sample) {
    ++samples_;
    bad_samples_ += sample.passed() ? 0 : 1;
    forecast_.Add(sample.outcome);
    for (const Sample::FileState& file : sample.files) {
      if (!of_folder_ && !seen_.insert(Hash(file.read.path)).second) continue;
      duplicates_.Add(file.read, sample.outcome.candidate.id, &file - sample.files.data());
      ++files_;
      bytes_ += file.read.size;
      verified_ += file.read.expected ? 1 : 0;
      if (of_folder_ && !file.decoded && sample.passed())
        ++(file.examined ? only_examined_ : only_read_);
    }
    Try news{sample.outcome.candidate};
    for (const auto* findings : {&sample.outcome.rejections, &sample.outcome.findings}) {
      for (const Finding& finding : *findings) {
        // A file that many samples share is reported once.
        if (finding.path.empty() ||
            reported_.emplace(finding.field, finding.path, finding.fault.reason).second)
          news.findings.push_back(finding);
      }
    }
    ledger_.Note(news);
  }

  void Print(const Record& record) {
    tally_.Add(record);
    ++faults_;
    if (!arguments_.json) return;
    bar_.Clear();
    PrintLine(record.ToJson());
  }

  void Remember(const std::string& line) {
    const LogEntry entry = ParseEntry(line).value();
    if (entry.event == "start") start_ = entry;
    summary_.Add(entry, start_, true);
  }

  void Conclude(bool with_policy) {
    std::vector<Section> sections = {duplicates_.Describe(
        dataset_, arguments_.duplicates ? std::nullopt : std::optional<std::size_t>(5))};
    if (with_policy && !of_folder_)
      sections.push_back(forecast_.Describe(dataset_.spec.policy, dataset_.index.odds()));
    for (const Section& section : sections) {
      if (!section.lines.empty()) Report(arguments_, section.title);
      for (const std::string& line : section.lines) Report(arguments_, "  " + PrintableLine(line));
    }
    if (!html_) return;
    LookAgain(summary_, false);
    sections.insert(sections.begin(),
                    {DescribeThinning(summary_), SuggestNextSteps(summary_, arguments_.log),
                     DescribeClusters(summary_), DescribeStorage(summary_)});
    WriteHtml(summary_, "Check of " + arguments_.target, sections, *html_);
    PrintNote("wrote " + arguments_.html);
  }

  void Summarize() const {
    const std::string files = sureload::Count(files_, "file");
    const std::string what =
        of_folder_ ? files : fmt::format("{} with {}", sureload::Count(samples_, "sample"), files);
    std::string verdict =
        bad_samples_ == 0 ? "none rejected" : fmt::format("{} rejected", bad_samples_);
    if (bad_shards_ > 0)
      verdict +=
          fmt::format(", and {} in the shards themselves", sureload::Count(bad_shards_, "fault"));
    Report(arguments_, fmt::format("Checked {} ({}) in {:.1f} s: {}", what, ByteCount(bytes_),
                                   bar_.seconds(), verdict));
    if (!tally_.empty()) Report(arguments_, tally_.ToString());
    if (faults_ > 3 && !arguments_.json)
      Report(arguments_, "Up to three of each kind are shown; --json lists them all.");
    if (only_examined_ > 0) {
      Report(arguments_, fmt::format("{} had only the headers checked, which shows a cut but no "
                                     "other damage.",
                                     sureload::Count(only_examined_, "file")));
    }
    if (only_read_ > 0) {
      Report(arguments_,
             fmt::format("{} could only be read, not decoded; a spec can give the format.",
                         sureload::Count(only_read_, "file")));
    }
    if (dataset_.manifest && !dataset_.ignore_checksums) {
      Report(arguments_, fmt::format("Compared {} with the manifest; {} not in it.",
                                     sureload::Count(verified_, "file"), files_ - verified_));
    }
  }

  Dataset& dataset_;
  const AuditArguments& arguments_;
  bool of_folder_;
  std::pair<std::int64_t, std::int64_t> shard_;
  SampleLoader loader_;
  ProgressBar bar_;
  Ledger ledger_;
  std::vector<Refusal> refusals_;
  Tally tally_;
  Forecast forecast_;
  Duplicates duplicates_;
  std::optional<AtomicFile> html_;
  LogEntry start_;
  Summary summary_;
  std::unordered_set<std::uint64_t> seen_;
  std::set<std::tuple<std::string, std::string, Reason>> reported_;
  std::int64_t samples_ = 0;
  std::int64_t bad_samples_ = 0;
  std::int64_t bad_shards_ = 0;
  std::int64_t faults_ = 0;
  std::int64_t files_ = 0;
  std::int64_t verified_ = 0;
  std::int64_t only_examined_ = 0;
  std::int64_t only_read_ = 0;
  std::uint64_t bytes_ = 0;
};

}  // namespace

std::pair<std::int64_t, std::int64_t> ParseShard(const std::string& text) {
  if (text.empty()) return {0, 1};
  const auto parts = Split(text, '/');
  const auto part = ParseInteger(parts.front());
  const auto count = ParseInteger(parts.back());
  if (parts.size() != 2 || !part || !count || *part < 0 || *part >= *count || *count > (1 << 30)) {
    throw SpecError(
        fmt::format("--shard takes I/N with I from 0 to N-1, as in 0/4, not \"{}\"", text));
  }
  return {*part, *count};
}

Target ResolveTarget(const AuditArguments& arguments) {
  Validate(LoaderOptions{.threads = arguments.threads});
  const bool remote = IsRemote(arguments.target);
  if (!remote && !fs::exists(arguments.target))
    throw SpecError(fmt::format("{}: there is no such spec or folder", arguments.target));
  Target target{.is_folder = remote || fs::is_directory(arguments.target)};
  if (target.is_folder) {
    target.spec = {.root = remote ? arguments.target : fs::canonical(arguments.target).string(),
                   .fields = {{.name = "file", .path = "{path**}", .collate = Collate::kList}}};
  } else {
    target.spec = Spec::FromFile(arguments.target);
  }
  if (!arguments.manifest.empty()) target.spec.manifest = arguments.manifest;
  if (!arguments.policy.empty()) OverridePolicy(arguments.policy, target.spec.policy);
  Validate(target.spec);
  return target;
}

AuditResult Audit(Dataset& dataset, const AuditArguments& arguments, const std::string& manifest,
                  const SampleObserver& observer) {
  const std::string own_file = manifest.empty() ? ""
                                                : fs::weakly_canonical(fs::absolute(manifest))
                                                      .lexically_relative(dataset.spec.root)
                                                      .string();
  return Auditor(dataset, arguments).Run(own_file, observer);
}

void Report(const AuditArguments& arguments, const std::string& line) {
  arguments.json ? PrintNote(line) : PrintLine(Printable(line));
}

}  // namespace sureload
