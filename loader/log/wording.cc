#include "loader/log/wording.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>

#include "loader/log/secrets.h"
#include "values/text.h"

namespace sureload {
namespace {

std::string ShownName(std::string_view name) {
  return PrintableLine(NameWithoutSecrets(std::string(name)));
}

}  // namespace

std::string Where(const std::string& shard, const std::string& path) {
  return shard.empty() || shard == path ? path : shard + ":" + path;
}

std::string DescribeLoader(const LogEntry& start) {
  if (start.role.empty()) return start.made_at.empty() ? "" : "the loader made at " + start.made_at;
  return fmt::format("the {} loader{}{}", start.role, start.made_at.empty() ? "" : ", made at ",
                     start.made_at);
}

std::string DescribeRun(const LogEntry& start) {
  const std::string loader = DescribeLoader(start);
  return loader.empty() ? start.run : fmt::format("{} ({})", start.run, loader);
}

std::string ShownField(const std::string& field, const std::vector<std::string>& names) {
  const std::string_view head = std::string_view(field).substr(0, field.find('.'));
  std::size_t place = names.size();
  if (std::from_chars(head.begin(), head.end(), place).ptr != head.end() || place >= names.size() ||
      names[place].empty())
    return field;
  return fmt::format("{}{} ({})", names[place], field.substr(head.size()), field);
}

std::string Describe(std::string_view field, std::string_view path, const std::string& message) {
  const std::string text = field.empty() ? "" : fmt::format("{}: ", field);
  if (path.empty()) return text + TextWithoutSecrets(message);
  // Many messages are a sentence's second half, for which the path is the subject.
  const auto verbs = {"is ",      "has ",   "was ",   "does ",        "cannot ",
                      "differs ", "holds ", "would ", "decompresses "};
  const bool continues =
      std::ranges::any_of(verbs, [&](const char* verb) { return message.starts_with(verb); });
  return fmt::format("{}{}{} {}", text, ShownName(path), continues ? "" : ":",
                     TextWithoutSecrets(message));
}

std::string Describe(const Finding& finding) {
  constexpr std::size_t kMostShown = 4;
  std::string text =
      Describe(finding.field, Where(finding.shard, finding.path), finding.fault.message);
  const std::span files = finding.files;
  if (files.empty()) return text;
  std::vector<std::string> shown;
  for (const std::string& file : files.first(std::min(files.size(), kMostShown)))
    shown.push_back(ShownName(file));
  return text + fmt::format(" (the sample read {}{})", fmt::join(shown, ", "),
                            files.size() > kMostShown ? " and more" : "");
}

std::string Describe(const Record& record, std::string_view substitute_name) {
  std::string text = fmt::format("{} {}", Name(record.event),
                                 record.name.empty() ? "part of a shard" : ShownName(record.name));
  if (record.step) text += fmt::format(" (epoch {}, step {})", record.epoch, *record.step);
  if (record.substitute) {
    text += fmt::format(", replaced by {}", ShownName(substitute_name));
  } else if (record.event == Event::kRecovered) {
    // The requests that a store repeats by itself are all one read.
    text += record.reads > 1 ? fmt::format(" on read {}; at first", record.reads) : "; at first";
  } else if (record.event == Event::kRetried) {
    text += ", which passed a second try with no byte changed; at first";
  } else if (record.event == Event::kRepaired) {
    text += fmt::format(" by {}", Name(record.action.value()));
  } else if (record.action == Action::kSkip) {
    text += ", skipped";
  }
  return fmt::format("{}\n  {}", text, Describe(static_cast<const Finding&>(record)));
}

std::string Describe(const Stats& stats) {
  std::string text = fmt::format("{} delivered, {} rejected", stats.delivered, stats.rejected);
  std::vector<std::string> reasons;
  for (const auto& [reason, count] : stats.reasons)
    reasons.push_back(fmt::format("{} {}", count, Name(reason)));
  if (!reasons.empty()) text += fmt::format(" ({})", fmt::join(reasons, ", "));
  for (const auto& [name, count] : {std::pair{"recovered", stats.recovered},
                                    {"repaired", stats.repaired},
                                    {"kept", stats.kept},
                                    {"retried", stats.retried}}) {
    if (count > 0) text += fmt::format(", {} {}", count, name);
  }
  return text;
}

std::string DescribeCache(const Stats& stats) {
  const std::int64_t asked = stats.cache_hits + stats.cache_misses;
  return asked == 0 ? "" : fmt::format("; {}% came from the cache", 100 * stats.cache_hits / asked);
}

std::string DescribeReads(std::int64_t verified, std::int64_t verified_once, std::int64_t examined,
                          std::int64_t unverified) {
  if (verified == 0 && verified_once == 0 && unverified == 0)
    return "no read of a file was seen, so none was checked";
  return fmt::format(
      "reads: {} verified by checksum, {}{} examined by a codec, {} neither", verified,
      verified_once > 0 ? fmt::format("{} verified once beforehand, ", verified_once) : "",
      examined, unverified - examined);
}

std::string DescribeUnopened(const std::set<std::string>& kinds) {
  if (kinds.empty()) return "";
  return fmt::format("; never verified, as no sample opened such a file: {}",
                     fmt::join(kinds, ", "));
}

std::string DescribeUninspected(const std::set<std::string>& fields) {
  return fields.empty() ? "" : fmt::format("; not inspected: {}", fmt::join(fields, ", "));
}

void Tally::Add(const Finding& finding) {
  Group& group = groups_[{finding.event, finding.fault.reason}];
  ++group.count;
  if (group.examples.size() == 3) return;
  std::string example = Describe(finding);
  if (std::ranges::count(group.examples, example) == 0)
    group.examples.push_back(std::move(example));
}

std::string Tally::ToString() const {
  std::multimap<std::pair<Event, std::int64_t>, std::string> sorted;
  for (const auto& [key, group] : groups_) {
    std::string text = fmt::format("  {} {}", group.count, Name(key.second));
    if (key.first != Event::kRejected) text += fmt::format(" ({})", Name(key.first));
    for (const std::string& example : group.examples) text += "\n      " + example;
    sorted.emplace(std::pair{key.first, -group.count}, text);
  }
  std::string text;
  for (const auto& [key, group] : sorted) text += (text.empty() ? "" : "\n") + group;
  return text;
}

}  // namespace sureload
