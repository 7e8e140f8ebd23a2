#include "tools/command/duplicates.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <span>
#include <string>

#include "codecs/file_name.h"
#include "codecs/registry.h"
#include "loader/pipeline/evaluate.h"
#include "loader/syntax/text_file.h"
#include "values/text.h"

namespace sureload {

void Duplicates::Add(const FileRead& read, std::int64_t sample, std::size_t place) {
  // Class labels repeat by design.
  if (read.size == 0 || (read.fault && read.fault->reason != Reason::kChecksum) ||
      CodecByNameAlone(read.path) == &kClassLabelCodec)
    return;
  files_.push_back({read.hash, read.size, static_cast<std::uint32_t>(sample),
                    static_cast<std::uint32_t>(place)});
}

Section Duplicates::Describe(const Dataset& dataset, std::optional<std::size_t> most) {
  std::ranges::sort(files_);
  std::vector<std::span<const Entry>> groups;
  std::int64_t copies = 0;
  for (auto first = files_.begin(); first != files_.end();) {
    const auto end = std::find_if(first, files_.end(), [&](const Entry& entry) {
      return entry.hash != first->hash || entry.size != first->size;
    });
    if (end - first > 1) copies += std::ssize(groups.emplace_back(first, end));
    first = end;
  }
  std::ranges::stable_sort(groups, std::greater<>(),
                           [](const auto& group) { return group.size(); });
  Section section{fmt::format("Duplicates: {} in {}", Count(copies, "file"),
                              Count(std::ssize(groups), "group"))};
  groups.resize(std::min(groups.size(), most.value_or(groups.size())));
  for (const auto& group : groups) {
    const std::size_t shown = most ? std::min<std::size_t>(group.size(), 3) : group.size();
    std::vector<std::string> paths;
    for (const Entry& entry : group.first(shown))
      paths.push_back(PrepareSample(dataset, {0, entry.sample}).files.at(entry.place).read.path);
    const std::string what = fmt::format("{} with the same {}", Count(std::ssize(group), "file"),
                                         ByteCount(group[0].size));
    section.lines.push_back(most ? fmt::format("{}: {}{}", what, fmt::join(paths, ", "),
                                               shown < group.size() ? ", ..." : "")
                                 : "# " + what);
    if (!most) std::ranges::transform(paths, std::back_inserter(section.lines), QuoteEntry);
  }
  if (most && !groups.empty())
    section.lines.emplace_back(
        "They are not rejected. --duplicates lists them all, as lines for an exclude list.");
  return section;
}

}  // namespace sureload
