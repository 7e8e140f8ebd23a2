#include "loader/samples/name_list.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <vector>

#include "loader/syntax/text_file.h"
#include "values/encoding.h"
#include "values/text.h"

namespace sureload {

namespace {

// A name may hold dots, so only letters and digits after a letter count as an ending.
std::string WithoutEnding(const std::string& path) {
  const std::string ending = std::filesystem::path(path).extension();
  const bool plausible =
      ending.size() > 1 && ending.size() <= 5 && ending[1] >= 'a' && ending[1] <= 'z';
  return plausible ? path.substr(0, path.size() - ending.size()) : path;
}

}  // namespace

NameList::NameList(const std::string& path, std::string_view role, const std::string& root)
    : root_(NormalizePath(root + "/")) {
  for (const std::string& line : ReadListFile(path, role))
    entries_.emplace(Relative(UnquoteEntry(line)), false);
}

std::string NameList::Relative(std::string_view entry) const {
  const std::string path = NormalizePath(entry);
  return path.starts_with(root_) ? path.substr(root_.size()) : path;
}

bool NameList::Lists(std::string_view name, std::span<const std::string> files) {
  const auto listed = [&](std::string_view text) {
    const auto entry = entries_.find(Relative(text));
    if (entry != entries_.end()) entry->second = true;
    return entry != entries_.end();
  };
  const bool named = listed(name);
  return std::ranges::count_if(files, listed) > 0 || named;
}

std::string NameList::DescribeUnmatched() const {
  std::vector<std::string_view> unmatched;
  for (const auto& [entry, matched] : entries_) {
    if (!matched) unmatched.push_back(entry);
  }
  if (unmatched.empty()) return "";
  return fmt::format("no sample or file matches {}, such as \"{}\"",
                     Count(std::ssize(unmatched), "line"), std::ranges::min(unmatched));
}

bool NameList::matches_nothing() const {
  return !entries_.empty() &&
         std::ranges::none_of(entries_, [](const auto& entry) { return entry.second; });
}

std::optional<std::string> NameList::FindNearMiss(std::string_view name,
                                                  std::span<const std::string> files) {
  if (!unmatched_) {
    const std::string folder =
        Folded(std::filesystem::path(root_).parent_path().filename().string()) + "/";
    unmatched_.emplace();
    for (const auto& [entry, matched] : entries_) {
      if (matched) continue;
      const std::string loose = Folded(entry);
      unmatched_->emplace(WithoutEnding(loose), entry);
      if (loose.starts_with(folder))
        unmatched_->emplace(WithoutEnding(loose.substr(folder.size())), entry);
    }
  }
  for (std::size_t i = 0; i <= files.size() && !unmatched_->empty(); ++i) {
    const auto miss =
        unmatched_->find(WithoutEnding(Folded(Relative(i < files.size() ? files[i] : name))));
    if (miss != unmatched_->end()) return miss->second;
    if (i == files.size()) break;
    const auto bare =
        unmatched_->find(WithoutEnding(Folded(files[i].substr(files[i].rfind('/') + 1))));
    if (bare != unmatched_->end()) return bare->second;
  }
  return std::nullopt;
}

}  // namespace sureload
