#include "loader/samples/name_list.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "loader/syntax/text_file.h"
#include "values/text.h"

namespace sureload {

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

}  // namespace sureload
