#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "loader/log/json_line.h"
#include "loader/log/log_reader.h"
#include "loader/log/wording.h"
#include "loader/syntax/text_file.h"
#include "sureload/errors.h"
#include "tools/command/report/csv.h"
#include "tools/command/report/html.h"
#include "tools/command/report/second_look.h"
#include "tools/command/terminal.h"
#include "tools/command/verbs.h"
#include "values/names.h"
#include "values/text.h"

namespace sureload {
namespace {

void RequireKnown(std::string_view flag, const std::vector<std::string>& words,
                  std::span<const std::string_view> known) {
  for (const std::string& word : words) {
    if (std::ranges::count(known, word) == 0)
      throw SpecError(fmt::format("{} has no \"{}\"; {}", flag, word, Suggest(word, known)));
  }
}

template <typename T>
bool Allows(const std::vector<T>& filter, const T& value) {
  return filter.empty() || std::ranges::count(filter, value) > 0;
}

std::string CountOf(Cause cause, std::int64_t count) {
  return Count(count, cause == Cause::kUnknown ? "sample" : "file");
}

std::string_view WhyLeftOut(Cause cause) {
  switch (cause) {
    case Cause::kStorage: return "whose faults were only transient, or that only read in two ways";
    case Cause::kMended: return "found to be sound now";
    case Cause::kRefused:
      return "refused by a rule or a step, with no sign of damage; --reason lists those of a "
             "reason";
    case Cause::kPart:
      return "of which the rejected samples used only a part; the summary lists them";
    default: return "with no evidence against any file; the summary lists them";
  }
}

class LogPrinter {
 public:
  explicit LogPrinter(const LogArguments& arguments)
      : arguments_(arguments), reader_(arguments.log) {
    std::vector<std::string_view> events = {"start", "epoch", "stop", "diagnosis"};
    events.insert(events.end(), kNamesOf<Event>.begin(), kNamesOf<Event>.end());
    RequireKnown("--event", arguments.events, events);
    RequireKnown("--reason", arguments.reasons, kNamesOf<Reason>);
    if (!arguments.html.empty()) html_.emplace(arguments.html, "report");
  }

  void Run() {
    if (arguments_.csv) Emit(CsvHeader());
    arguments_.follow ? Follow() : Read();
    if (reader_.empty() && !arguments_.follow)
      throw SpecError(fmt::format("{} holds no *.jsonl log files", arguments_.log));
    if (!arguments_.follow)
      RequireKnown("--run", arguments_.runs,
                   std::vector<std::string_view>(runs_.begin(), runs_.end()));
    for (const std::string& note : reader_.TornFiles()) PrintNote(note);
    if (const std::string unseen = LookAgain(summary_, arguments_.exclude_list); !unseen.empty())
      PrintNote(unseen);
    if (arguments_.exclude_list) PrintExcludeList();
    if (!arguments_.exclude_list && !records()) PrintSummary();
    Flush();
    if (!html_) return;
    WriteHtml(summary_, arguments_.log,
              {DescribeThinning(summary_), SuggestNextSteps(summary_, arguments_.log),
               DescribeClusters(summary_), DescribeStorage(summary_), DescribeRuns(summary_)},
              *html_);
    PrintNote("wrote " + arguments_.html);
  }

 private:
  [[nodiscard]] bool records() const { return arguments_.json || arguments_.csv; }

  void Read() {
    reader_.Read([this](const LogEntry& entry, const LogEntry& start) { Take(entry, start); });
    Flush();
  }

  void Follow() {
    const StopRequest stop;
    if (!std::filesystem::exists(arguments_.log))
      PrintNote(fmt::format("waiting for {} to appear", arguments_.log));
    for (; !StopRequest::requested(); std::this_thread::sleep_for(std::chrono::milliseconds(250))) {
      if (std::filesystem::exists(arguments_.log)) Read();
    }
  }

  [[nodiscard]] bool Matches(const LogEntry& entry) const {
    const auto kind = [&](const LogEntry& fault) {
      return Allows(arguments_.reasons, fault.reason) && Allows(arguments_.fields, fault.field);
    };
    return Allows(arguments_.events, entry.event) &&
           (kind(entry) || std::ranges::any_of(FurtherFaults(entry), kind));
  }

  void Take(const LogEntry& entry, const LogEntry& start) {
    runs_.insert(entry.run);
    if (!Allows(arguments_.runs, entry.run)) return;
    const bool within =
        Allows(arguments_.ranks, entry.rank) && Allows(arguments_.epochs, entry.epoch);
    const bool shown = within && Matches(entry);
    if (!records() || html_) summary_.Add(entry, start, entry.is_fault() ? shown : within);
    if (!shown) return;
    if (arguments_.json) {
      Emit(EscapeControls(entry.line));
    } else if (arguments_.csv) {
      Emit(CsvRow(entry, start));
    } else if (arguments_.follow && !arguments_.exclude_list) {
      std::string what = entry.event == "epoch" ? fmt::format("{} delivered", entry.delivered)
                                                : "started " + DescribeRun(entry);
      if (entry.event == "stop")
        what = fmt::format("stopped with {}: {}", entry.error, entry.message);
      if (entry.event == "diagnosis") what = Split(entry.message, '\n')[0];
      if (entry.is_fault())
        what = fmt::format("{} {} ({}): {}", entry.event, entry.name, entry.reason,
                           Describe(ShownField(entry.field, start.field_names),
                                    Where(entry.shard, entry.path), entry.message));
      Emit(PrintableLine(
          fmt::format("{} rank {}, epoch {}{}: {}", entry.time, entry.rank, entry.epoch,
                      entry.step ? fmt::format(", step {}", *entry.step) : "", what)));
    }
  }

  void PrintExcludeList() {
    std::set<std::string> lines;
    std::map<Cause, std::int64_t> left_out;
    // Who names a reason, or an event other than a rejection, asks for those files, sound or not.
    const bool chosen = !arguments_.reasons.empty() ||
                        !Allows(arguments_.events, std::string(Name(Event::kRejected)));
    for (const FileSummary* file : summary_.Files()) {
      // A file that a rule mends is left out only if --event asks for it. A shard is no sample.
      if ((file->events[Event::kRejected] == 0 && arguments_.events.empty()) || file->name.empty())
        continue;
      const Cause cause = summary_.CauseOf(*file);
      // A spec can exclude a sample by its name, but a Dataset's index is no file.
      const bool by_name =
          cause == Cause::kUnknown && summary_.runs[file->run].start.loader != "torch";
      if (cause == Cause::kFile ||
          (chosen && (by_name || (cause == Cause::kRefused && !file->partial)))) {
        lines.insert(QuoteEntry(by_name ? file->name : file->path));
      } else {
        ++left_out[cause];
      }
    }
    for (const std::string& line : lines) Emit(line);
    for (const auto& [cause, count] : left_out)
      PrintNote(fmt::format("left out {} {}", CountOf(cause, count), WhyLeftOut(cause)));
  }

  void Print(const Section& section) {
    if (section.lines.empty()) return;
    Emit((std::exchange(first_section_, false) ? "" : "\n") + section.title);
    for (const std::string& line : section.lines) Emit("  " + PrintableLine(line));
  }

  void PrintFiles(std::string_view title, Cause cause) {
    constexpr std::size_t kMostShown = 20;
    Section section;
    std::int64_t count = 0;
    for (const FileSummary* file : summary_.Files()) {
      if (summary_.CauseOf(*file) != cause) continue;
      ++count;
      if (arguments_.all || section.lines.size() < kMostShown)
        section.lines.push_back(fmt::format("{} [{}; {}]",
                                            Describe("", file->label(), file->message),
                                            file->reason, DescribeFate(*file)));
    }
    if (count > std::ssize(section.lines))
      section.lines.push_back(
          fmt::format("and {} more; --all lists them", count - std::ssize(section.lines)));
    section.title = fmt::format("{}: {}", title, CountOf(cause, count));
    Print(section);
  }

  void PrintSummary() {
    Print(DescribeRuns(summary_));
    PrintFiles("Bad on disk", Cause::kFile);
    PrintFiles("Bad in the parts that some samples read", Cause::kPart);
    PrintFiles("Refused, with no sign of damage", Cause::kRefused);
    PrintFiles("Sound now", Cause::kMended);
    PrintFiles("Passing faults of the storage", Cause::kStorage);
    PrintFiles("With no evidence against a file", Cause::kUnknown);
    Print(DescribeStorage(summary_));
    Print(DescribeClusters(summary_));
    Print(DescribeThinning(summary_));
    Print(SuggestNextSteps(summary_, arguments_.log));
  }

  void Emit(std::string_view line) {
    (output_ += line) += '\n';
    if (output_.size() > 65536) Flush();
  }

  void Flush() {
    if (!output_.empty()) PrintLine(std::string_view(output_).substr(0, output_.size() - 1));
    output_.clear();
  }

  const LogArguments& arguments_;
  LogReader reader_;
  std::optional<AtomicFile> html_;
  Summary summary_;
  std::set<std::string> runs_;
  std::string output_;
  bool first_section_ = true;
};

}  // namespace

int RunLog(const LogArguments& arguments) {
  LogPrinter(arguments).Run();
  return kExitFine;
}

}  // namespace sureload
