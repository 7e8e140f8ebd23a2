#include "tools/command/infer/table_draft.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "codecs/decode.h"
#include "tools/command/infer/field_draft.h"
#include "values/text.h"

namespace sureload {
namespace {

// Rare classes may be in none of the files read, so KITTI's come as a whole.
std::vector<std::string> ClassNames(const std::vector<Array>& files) {
  constexpr std::string_view kKitti =
      "Car Van Truck Pedestrian Person_sitting Cyclist Tram Misc DontCare";
  std::set<std::string_view> words;
  for (const Array& file : files) {
    for (const std::string_view line : Split(file.text().substr(0, 1 << 20), '\n')) {
      const std::vector<std::string_view> cells = Words(line);
      if (cells.size() > 2 && !ParseNumber(cells[0]) && !cells[0].starts_with('#') &&
          ParseNumber(cells[1]))
        words.insert(cells[0]);
    }
  }
  if (words.empty() ||
      !std::ranges::all_of(words, [&](std::string_view word) { return ListsWord(kKitti, word); }))
    return {words.begin(), words.end()};
  const std::vector<std::string_view> all = Words(kKitti);
  return {all.begin(), all.end()};
}

}  // namespace

bool DraftTable(const std::vector<Array>& files, Lines& lines) {
  constexpr std::size_t kMostNames = 100;
  const Field field{.format = Format::kTable, .names = ClassNames(files)};
  const auto is_label = [](const std::string& name) { return name.ends_with(':'); };
  if (field.names.size() > kMostNames || std::ranges::any_of(field.names, is_label)) return false;
  std::map<std::int64_t, std::int64_t> widths;
  std::int64_t empty = 0;
  for (const Array& file : files) {
    if (const auto table = Decode(file, "", field, {}); table.ok())
      ++(table.value().size() == 0 ? empty : widths[table.value().shape()[1]]);
  }
  const auto usual =
      std::ranges::max_element(widths, {}, [](const auto& entry) { return entry.second; });
  if (usual == widths.end() || usual->first < 2 ||
      10 * (usual->second + empty) < 9 * std::ssize(files))
    return false;
  lines.emplace_back("format: table");
  lines.push_back(fmt::format("columns: {}", usual->first));
  if (!field.names.empty()) {
    Lines names;
    std::ranges::transform(field.names, std::back_inserter(names), YamlText);
    lines.push_back(fmt::format("names: [{}]  # these become 0, 1, ...; add any rarer ones",
                                fmt::join(names, ", ")));
  }
  NoteFailures(usual->second + empty, files, lines);
  lines.emplace_back("collate: concat  # rows end to end, since their number may vary");
  return true;
}

}  // namespace sureload
