#include "tools/command/manifest_parts.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <filesystem>
#include <map>
#include <string_view>
#include <utility>

#include "loader/io/block_sums.h"
#include "loader/io/seek_file.h"
#include "sureload/errors.h"
#include "values/text.h"

namespace sureload {
namespace {

namespace fs = std::filesystem;

std::string Prefix(const std::string& manifest) {
  return fmt::format(".{}.part-", fs::path(manifest).filename().string());
}

}  // namespace

std::string PartPath(const std::string& manifest, std::int64_t part, std::int64_t count,
                     const std::string& dataset) {
  return fs::path(manifest).parent_path() /
         fmt::format("{}{}-of-{}-{}", Prefix(manifest), part, count, dataset);
}

std::vector<std::string> FindParts(const std::string& manifest) {
  const fs::path folder = fs::absolute(manifest).parent_path();
  // By their number and their dataset.
  std::map<std::pair<std::int64_t, std::string>, std::map<std::int64_t, std::string>> sets;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with(Prefix(manifest)) || name.ends_with(SeekPathOf("")) ||
        name.ends_with(BlockPathOf("")))
      continue;
    const auto words = Split(std::string_view(name).substr(Prefix(manifest).size()), '-');
    if (words.size() == 4 && ParseInteger(words[0]) && ParseInteger(words[2]))
      sets[{*ParseInteger(words[2]), std::string(words[3])}][*ParseInteger(words[0])] =
          entry.path();
  }
  const std::string pattern = (folder / Prefix(manifest)).string() + "*";
  if (sets.empty())
    throw SpecError(
        fmt::format("there are no parts {}; `sureload index --shard I/N` writes them", pattern));
  if (sets.size() > 1) {
    throw SpecError(
        fmt::format("the parts {} are of {} passes, with another N or other samples; remove those "
                    "that are old, or "
                    "all, and index again while the files stay as they are",
                    pattern, sets.size()));
  }
  const std::int64_t count = sets.begin()->first.first;
  const auto& parts = sets.begin()->second;
  std::vector<std::string> paths;
  std::vector<std::int64_t> gaps;
  for (std::int64_t part = 0; part < count && gaps.size() < 100; ++part)
    parts.contains(part) ? paths.push_back(parts.at(part)) : gaps.push_back(part);
  if (!gaps.empty())
    throw SpecError(
        fmt::format("{} is not written, as these of its {} parts are absent: {}; run `sureload "
                    "index --shard I/{}` for each",
                    manifest, count, fmt::join(gaps, ","), count));
  return paths;
}

}  // namespace sureload
