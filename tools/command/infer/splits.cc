#include "tools/command/infer/splits.h"

#include <algorithm>
#include <cstdint>
#include <set>

namespace sureload {
namespace {

// A level is one of the folders, or after those the start of the file's own name.
std::string_view NameAt(const FileName& file, std::size_t level) {
  if (level < file.folders.size()) return file.folders[level];
  return level == file.folders.size() ? std::string_view(file.prefix) : "";
}

// One class among many may be called "train", and another "test_tube".
bool HoldsSplits(const std::vector<FileName>& files, std::size_t level) {
  std::map<std::string_view, std::int64_t> sizes;
  std::int64_t total = 0;
  for (const FileName& file : files) {
    if (level > file.folders.size()) continue;
    ++sizes[NameAt(file, level)];
    ++total;
  }
  std::set<std::string_view> splits;
  std::int64_t within = 0;
  for (const auto& [name, size] : sizes) {
    if (SplitNamedBy(name).empty()) continue;
    splits.insert(SplitNamedBy(name));
    within += size;
  }
  return splits.size() > 1 && 4 * within > total;
}

}  // namespace

std::string_view SplitNamedBy(std::string_view name) {
  if (HasWord(name, {"train", "training", "tr"})) return "train";
  if (HasWord(name, {"val", "valid", "validation", "dev", "eval"})) return "val";
  return HasWord(name, {"test", "testing", "ts"}) ? "test" : "";
}

std::map<std::string, std::vector<FileName>> DivideIntoSplits(const std::vector<FileName>& files) {
  std::size_t depth = 0;
  for (const FileName& file : files) depth = std::max(depth, file.folders.size());
  for (std::size_t level = 0; level <= depth; ++level) {
    if (!HoldsSplits(files, level)) continue;
    std::map<std::string, std::vector<FileName>> splits;
    for (const FileName& file : files)
      splits[std::string(SplitNamedBy(NameAt(file, level)))].push_back(file);
    splits.erase("");
    return splits;
  }
  return {{"", files}};
}

}  // namespace sureload
