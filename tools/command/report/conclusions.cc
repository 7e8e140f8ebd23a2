#include "tools/command/report/conclusions.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string_view>
#include <tuple>
#include <utility>

#include "loader/log/json_line.h"
#include "loader/log/wording.h"
#include "values/text.h"

namespace sureload {
namespace {

using Counts = std::map<std::string, std::int64_t>;

std::string Percent(std::int64_t part, std::int64_t whole) {
  const double share =
      100 * static_cast<double>(part) / static_cast<double>(std::max<std::int64_t>(whole, 1));
  return share >= 10 ? fmt::format("{:.0f}%", share) : fmt::format("{:.2g}%", share);
}

void AddRanking(std::string_view title, const Counts& counts, Section& section) {
  constexpr std::size_t kMostShown = 4;
  std::vector<std::pair<std::int64_t, std::string_view>> ranked;
  std::int64_t total = 0;
  for (const auto& [name, count] : counts) {
    ranked.emplace_back(-count, name);
    total += count;
  }
  if (total == 0) return;
  std::ranges::sort(ranked);
  std::vector<std::string> parts;
  for (const auto& [count, name] : std::span(ranked).first(std::min(ranked.size(), kMostShown)))
    parts.push_back(fmt::format("{} {}", name, Percent(-count, total)));
  if (ranked.size() > kMostShown)
    parts.push_back(fmt::format("and {} more", ranked.size() - kMostShown));
  section.lines.push_back(fmt::format("By {}: {}", title, fmt::join(parts, ", ")));
}

std::string MinuteText(std::int64_t minute) {
  return Timestamp(std::chrono::system_clock::time_point(
                       std::chrono::minutes(std::clamp<std::int64_t>(minute, 0, 1 << 27))))
      .substr(0, 16)
      .replace(10, 1, " ");
}

// The shortest stretch that holds most of the faults, if it is short beside the whole.
std::string DescribeTimes(const std::map<std::int64_t, std::int64_t>& minutes) {
  std::int64_t total = 0;
  for (const auto& [minute, count] : minutes) total += count;
  const std::int64_t first = minutes.begin()->first;
  const std::int64_t last = minutes.rbegin()->first;
  std::tuple<std::int64_t, std::int64_t, std::int64_t> best = {last - first, first, total};
  std::int64_t held = 0;
  auto from = minutes.begin();
  for (const auto& [to, count] : minutes) {
    for (held += count; 2 * (held - from->second) > total; ++from) held -= from->second;
    if (2 * held > total) best = std::min(best, {to - from->first, from->first, held});
  }
  const auto [length, start, count] = best;
  if (first == last) return fmt::format("By time: all at {} UTC", MinuteText(first));
  if (10 * (length + 1) > last - first)
    return fmt::format("By time: spread from {} to {} UTC", MinuteText(first), MinuteText(last));
  return fmt::format("By time: {} within {} from {} UTC", Percent(count, total),
                     Count(length + 1, "minute"), MinuteText(start));
}

std::string ShellWord(const std::string& word) {
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("_-./").find(static_cast<char>(c)) != std::string_view::npos;
  };
  return std::ranges::all_of(word, plain)
             ? word
             : fmt::format("'{}'", fmt::join(Split(word, '\''), "'\\''"));
}

// Later ones mostly follow from the first. Of the ranks that met that one, each has its own batch.
void AddDiagnosis(const RunSummary& run, Section& section) {
  constexpr std::size_t kMostRanks = 8;
  std::vector<LogEntry> records = run.diagnoses;
  std::ranges::stable_sort(records, {}, &LogEntry::time);
  std::set<std::int64_t> ranks;
  for (const LogEntry& record : records) {
    if (ranks.size() == kMostRanks || !ranks.insert(record.rank).second) continue;
    section.lines.push_back(fmt::format("  A bad step on rank {}:", record.rank));
    for (const std::string_view line : Split(record.message, '\n'))
      section.lines.push_back(fmt::format("    {}", line));
  }
}

void AddEnding(const RunSummary& run, Section& section) {
  const std::string& name = run.start.run;
  const std::vector<const LogEntry*> stops = run.Stops();
  if (!run.stop.empty()) section.lines.push_back(fmt::format("{} was {}", name, run.stop));
  if (!stops.empty()) {
    const LogEntry& first = *stops[0];
    section.lines.push_back(fmt::format(
        "{} stopped with {} in epoch {}, on rank {}{}:", name, first.error, first.epoch, first.rank,
        stops.size() > 1 ? " and then on " + Count(std::ssize(stops) - 1, "other") : ""));
    for (const std::string_view line : Split(first.message, '\n'))
      section.lines.push_back(fmt::format("  {}", line));
  } else if (const auto epoch = run.IncompleteEpoch(); epoch && run.stop.empty()) {
    section.lines.push_back(
        fmt::format("{}: its last epoch, {}, is incomplete. The run left it early, stopped, was "
                    "killed, or is still going.",
                    name, *epoch));
  }
}

// What the files and samples that were rejected come to.
struct Losses {
  explicit Losses(const Summary& summary) {
    for (const FileSummary* file : summary.Files()) {
      const Cause cause = summary.CauseOf(*file);
      two_ways |= file->read_in_two_ways() && !file->recovered_since;
      transient |= cause == Cause::kStorage;
      mended |= cause == Cause::kMended;
      retried |= file->events[Event::kRetried] > 0;
      if (cause == Cause::kStorage || cause == Cause::kMended ||
          file->events[Event::kRejected] == 0)
        continue;
      const RunSummary& run = summary.runs[file->run];
      (file->present == Present::kUnfit ? unfit : reasons).insert(file->reason);
      if (cause == Cause::kRefused && !file->name.empty()) refused.insert(file->reason);
      excludable |= cause == Cause::kFile;
      native |= cause == Cause::kFile && run.start.loader != "torch";
      if (file->reason == Name(Reason::kChecksum)) changed = &run;
    }
  }

  // The reasons that last: in general, of sound files that their fields cannot decode, and of all
  // the files that are not known to be damaged.
  std::set<std::string> reasons;
  std::set<std::string> unfit;
  std::set<std::string> refused;
  // A run in which a file differed from the manifest.
  const RunSummary* changed = nullptr;
  bool two_ways = false;
  bool transient = false;
  bool mended = false;
  bool retried = false;
  bool excludable = false;
  bool native = false;
};

// A guarded DataLoader has no spec, and a check of a folder has one that no file holds.
std::string HowToIndexAgain(const RunSummary& run) {
  const bool of_folder = run.start.loader == "check" &&
                         run.start.line.find(R"("file":{"path":"{path**}")") != std::string::npos;
  if (run.start.loader != "torch" && !of_folder) return "sureload index SPEC --update";
  return fmt::format("sureload index {} --manifest {} --update",
                     of_folder ? ShellWord(run.root) : "FOLDER",
                     run.manifest.empty() ? "FILE" : ShellWord(run.manifest));
}

}  // namespace

Section DescribeRuns(const Summary& summary) {
  Section section{"Runs"};
  std::set<std::string> said_unopened;
  for (const RunSummary& run : summary.runs) {
    const std::int64_t rejected = run.events[Event::kRejected];
    std::string line = fmt::format("{} (started {} UTC): ", run.start.run,
                                   run.start.time.substr(0, 16).replace(
                                       std::min<std::size_t>(10, run.start.time.size()), 1, " "));
    if (run.start.loader == "check") {
      line += fmt::format("a check of {}, {} rejected", Count(run.start.samples, "sample"),
                          Count(rejected, "file"));
    } else {
      line += fmt::format(
          "{}, {}, {} delivered, {} rejected", Count(run.last_epoch - run.start.epoch + 1, "epoch"),
          Count(std::ssize(run.ranks), "rank"), Count(run.delivered, "sample"), rejected);
      if (rejected > 0 && run.delivered > 0)
        line += fmt::format(
            " ({})", Percent(rejected, rejected + std::min(run.delivered, std::int64_t{1} << 62)));
    }
    for (const Event event : {Event::kRecovered, Event::kRepaired, Event::kKept, Event::kRetried}) {
      if (run.events[event] > 0) line += fmt::format(", {} {}", run.events[event], Name(event));
    }
    section.lines.push_back(line);
    if (const std::string loader = DescribeLoader(run.start); !loader.empty())
      section.lines.push_back("  " + loader);
    if (const auto& reads = run.reads; reads && run.delivered > 0) {
      std::set<std::string> unopened;
      for (const std::string& kind : run.unopened) {
        if (said_unopened.insert(kind).second) unopened.insert(kind);
      }
      section.lines.push_back(fmt::format(
          "  {}{}{}{}",
          DescribeReads(reads->verified, reads->verified_once, reads->examined, reads->unverified),
          !run.manifest.empty() && reads->verified == 0 && reads->verified_once == 0
              ? "; its manifest verified nothing"
              : "",
          DescribeUnopened(unopened), DescribeUninspected(run.uninspected)));
    }
    AddDiagnosis(run, section);
    AddEnding(run, section);
  }
  return section;
}

std::string DescribeFate(const FileSummary& file) {
  std::vector<std::string> parts;
  for (const Event event :
       {Event::kRejected, Event::kRepaired, Event::kKept, Event::kRecovered, Event::kRetried}) {
    const std::int64_t count = file.events[event];
    if (count > 0)
      parts.push_back(
          fmt::format("{} {}", Name(event), count == 1 ? "once" : Count(count, "time")));
  }
  const bool all_shown = file.events.total() >= file.epochs;
  return fmt::format("{}{}", fmt::join(parts, ", "),
                     file.epochs > 1 && all_shown ? " in " + Count(file.epochs, "epoch") : "");
}

Section DescribeStorage(const Summary& summary) {
  Section section{"Where the storage failed"};
  Counts folders;
  for (const FileSummary* file : summary.Files()) {
    if (summary.CauseOf(*file) == Cause::kStorage)
      folders[file->folder().empty() ? "." : file->folder()] += file->events.total();
  }
  AddRanking("host", summary.hosts, section);
  AddRanking("folder", folders, section);
  return section;
}

Section DescribeClusters(const Summary& summary) {
  Section section{"Where rejections cluster"};
  Counts folders;
  Counts classes;
  for (const FileSummary* file : summary.Files()) {
    if (const std::int64_t count = file->events[Event::kRejected]; count > 0 && !file->path.empty())
      folders[file->folder().empty() ? "." : file->folder()] += count;
  }
  for (const auto& [key, kind] : summary.classes) classes[key.second] += kind.lost;
  AddRanking("reason", summary.reasons, section);
  AddRanking("field", summary.fields, section);
  AddRanking("folder", folders, section);
  AddRanking("class", classes, section);
  if (!summary.minutes.empty()) section.lines.push_back(DescribeTimes(summary.minutes));
  return section;
}

Section DescribeThinning(const Summary& summary) {
  constexpr double kLeastShare = 0.1;
  constexpr std::size_t kMostShown = 10;
  std::vector<std::int64_t> lost(summary.runs.size());
  for (const auto& [key, kind] : summary.classes) lost[key.first] += kind.lost;
  std::map<std::string, std::pair<double, std::string>> worst;
  for (const auto& [key, kind] : summary.classes) {
    const std::int64_t others = summary.runs[key.first].start.samples - kind.size;
    const std::int64_t others_lost = lost[key.first] - kind.lost;
    const double share = static_cast<double>(kind.lost) / static_cast<double>(kind.size);
    if (others <= 0 || share < kLeastShare ||
        share < 2 * static_cast<double>(others_lost) / static_cast<double>(others))
      continue;
    worst[key.second] = std::min(
        worst[key.second],
        {-share, fmt::format("The class {} is thinned: it lost {} of its {} ({}), and the other "
                             "classes {} of theirs.",
                             key.second, kind.lost, Count(kind.size, "sample"),
                             Percent(kind.lost, kind.size), Percent(others_lost, others))});
  }
  std::set<std::pair<double, std::string>> ranked;
  for (const auto& [name, warning] : worst) ranked.insert(warning);
  Section section{"Warnings"};
  for (const auto& [share, text] : ranked) {
    if (section.lines.size() < kMostShown) section.lines.push_back(text);
  }
  if (ranked.size() > kMostShown)
    section.lines.push_back(fmt::format("So are {} more.", ranked.size() - kMostShown));
  return section;
}

Section SuggestNextSteps(const Summary& summary, const std::string& log) {
  const Losses losses(summary);
  Section section{"What to do"};
  const auto say = [&](bool when, std::string line) {
    if (when) section.lines.push_back(std::move(line));
  };
  const auto any = [&](std::initializer_list<const char*> reasons) {
    return std::ranges::any_of(reasons,
                               [&](const char* reason) { return losses.reasons.contains(reason); });
  };
  bool incomplete = false;
  for (const RunSummary& run : summary.runs) {
    const std::vector<const LogEntry*> stops = run.Stops();
    incomplete |= run.IncompleteEpoch().has_value();
    if (stops.empty()) continue;
    section.lines.push_back(fmt::format("Mend what stopped {}, and start it again. {}: {}",
                                        run.start.run, stops[0]->error,
                                        Split(stops[0]->message, '\n')[0]));
  }
  say(!DescribeThinning(summary).lines.empty(),
      "Restore the thinned classes' files first: a substitute is mostly of another class, and "
      "excluding keeps the bias.");
  say(any({"missing", "empty", "wrong_format", "truncated", "corrupt"}),
      "Copy or download the missing and damaged files again, if you can.");
  if (losses.changed != nullptr) {
    section.lines.push_back(fmt::format(
        "Restore the files that differ from the manifest or, if the change was meant, run `{}`.",
        HowToIndexAgain(*losses.changed)));
  }
  say(losses.two_ways,
      "Compare the files that read in two ways with their originals, since nothing here says which "
      "bytes are right. A manifest from `sureload index` would.");
  say(any({"ambiguous"}),
      "The `ambiguous` files are sound, but the spec leaves open how to read them. Set the key "
      "that their message names.");
  say(any({"unsupported"}),
      "The `unsupported` files may be sound. Convert them, or read them with `format: bytes`.");
  say(!losses.unfit.empty(),
      "Some files are sound, but do not hold what their field asks for: look at its `format` and "
      "`key`.");
  say(any({"suspect"}),
      "Look at the `suspect` files. If they are right, add the rule {reason: suspect, action: "
      "keep}.");
  say(any({"dtype", "shape"}),
      "Look at the files of another size or type. If those really vary, resize, pad, cast or use "
      "`collate: list`.");
  say(any({"non_finite", "range", "values", "sparse", "overflow"}),
      "Where a rule of `check` was broken, make sure that the rule is right. A policy rule can "
      "repair values: {reason: non_finite, action: drop_rows}.");
  say(any({"exception", "crash"}),
      "Read the Dataset's tracebacks: `--json --reason exception` prints them.");
  say(any({"too_large"}), "Raise `limits` if the large files are real.");
  say(any({"unreadable", "timeout"}),
      "Look at the permissions and the disk of the files that cannot be read.");
  say(losses.native && !log.empty(),
      fmt::format("To leave the bad files out: `sureload log {} --exclude-list >> bad.txt`, with "
                  "`exclude: bad.txt` in the spec.",
                  ShellWord(log)));
  say(!losses.native && losses.excludable && !log.empty(),
      "`--exclude-list` prints the bad files, for your Dataset to leave out.");
  say(!losses.refused.empty() && !log.empty(),
      fmt::format("`--exclude-list` leaves out the files that were refused, as they may be sound. "
                  "To list them all the same, add `--reason {}`.",
                  fmt::join(losses.refused, ",")));
  say(losses.mended,
      "Do not exclude the files that are sound now. If they were away only for a moment, raise "
      "io.retries or io.backoff.");
  say(losses.retried,
      "Samples that were `retried` failed by chance, with no fault of the storage: look at the "
      "Dataset's random steps.");
  say(losses.transient,
      "Do not exclude the files with passing faults. Look at the hosts and mounts named above, and "
      "raise io.retries or io.timeout if samples were lost.");
  say(std::ranges::any_of(summary.runs,
                          [](const RunSummary& run) { return !run.diagnoses.empty(); }),
      "A training step failed: act on the verdict under \"A bad step\" above.");
  say(summary.runs.size() > 1 && !losses.reasons.empty(),
      "This covers all the runs above; `--run NAME` picks one.");
  say(section.lines.empty() && incomplete,
      "The log ends within an epoch, and up to there no sample was lost. If the run was not meant "
      "to end there, look at what it printed.");
  say(section.lines.empty(), summary.Files().empty()
                                 ? "Nothing: there were no faults."
                                 : "Nothing: the policy repaired or kept all that was found.");
  say(std::ranges::any_of(
          summary.runs,
          [](const RunSummary& run) { return run.reads && run.reads->unverified > 0; }),
      "Some reads had no checksum, so damage that still decodes would have passed. `sureload "
      "index` records checksums.");
  return section;
}

}  // namespace sureload
