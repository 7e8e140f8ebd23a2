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

}  // namespace

Section DescribeRuns(const Summary& summary) {
  Section section{"Runs"};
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
    if (const auto& reads = run.reads; reads && run.delivered > 0) {
      section.lines.push_back(fmt::format(
          "  {}{}{}{}",
          DescribeReads(reads->verified, reads->verified_once, reads->examined, reads->unverified),
          run.has_manifest && reads->verified == 0 && reads->verified_once == 0
              ? "; its manifest verified nothing"
              : "",
          DescribeUnopened(run.unopened), DescribeUninspected(run.uninspected)));
    }
    if (!run.stop.empty())
      section.lines.push_back(fmt::format("{} was {}", run.start.run, run.stop));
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
    if (summary.IsTransient(*file) && !file->path.empty())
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
  Counts lasting;
  bool transient = false;
  bool native = false;
  bool retried = false;
  bool excludable = false;
  for (const FileSummary* file : summary.Files()) {
    const Cause cause = summary.CauseOf(*file);
    transient |= cause == Cause::kStorage;
    retried |= file->events[Event::kRetried] > 0;
    if (cause == Cause::kStorage || file->events[Event::kRejected] == 0) continue;
    ++lasting[file->reason];
    excludable |= cause == Cause::kFile;
    native |= cause != Cause::kPart && summary.runs[file->run].start.loader != "torch";
  }
  Section section{"What to do"};
  const auto say = [&](bool when, std::string line) {
    if (when) section.lines.push_back(std::move(line));
  };
  const auto any = [&](std::initializer_list<const char*> reasons) {
    return std::ranges::any_of(reasons,
                               [&](const char* reason) { return lasting.contains(reason); });
  };
  say(!DescribeThinning(summary).lines.empty(),
      "Restore the thinned classes' files first: a substitute is mostly of another class, and "
      "excluding keeps the bias.");
  say(any({"missing", "empty", "wrong_format", "truncated", "corrupt"}),
      "Copy or download the missing and damaged files again, if you can.");
  say(any({"checksum"}),
      "Restore the files that differ from the manifest or, if the change was meant, run `sureload "
      "index SPEC --update`.");
  say(any({"suspect"}),
      "Look at the `suspect` files. If they are right, add the rule {reason: suspect, action: "
      "keep}.");
  say(any({"dtype", "shape"}),
      "Mend the files of another size or type or, if those really vary, resize, cast or use "
      "`collate: list`.");
  say(any({"non_finite", "range", "values", "sparse", "overflow"}),
      "Where a rule of `check` was broken, make sure that the rule is right. A policy rule can "
      "repair values: {reason: non_finite, action: drop_rows}.");
  say(any({"exception", "crash"}),
      "Read the Dataset's tracebacks: `--json --reason exception` prints them.");
  say(any({"too_large"}), "Raise `limits` if the large files are real.");
  say(any({"unreadable", "timeout"}),
      "Look at the permissions and the disk of the files that cannot be read.");
  say(native && !log.empty(),
      fmt::format("To leave the bad files out: `sureload log {} --exclude-list >> bad.txt`, with "
                  "`exclude: bad.txt` in the spec.",
                  ShellWord(log)));
  say(!native && excludable && !log.empty(),
      "`--exclude-list` prints the bad files, for your Dataset to leave out.");
  say(retried,
      "Samples that were `retried` failed by chance, with no fault of the storage: look at the "
      "Dataset's random steps.");
  say(transient,
      "Do not exclude the files with passing faults. Look at the hosts and mounts named above, and "
      "raise io.retries or io.timeout if samples were lost.");
  say(summary.runs.size() > 1 && !lasting.empty(),
      "This covers all the runs above, also files that were mended since; `--run NAME` picks one.");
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
