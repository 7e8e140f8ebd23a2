#include "tools/command/infer/table_draft.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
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

// Each row is a class's number, and then a box in shares of its image's sides.
bool IsYoloTable(const Array& table) {
  const auto values = table.values<double>();
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (i % 5 == 0 ? values[i] != std::floor(values[i]) : values[i] < 0 || values[i] > 1)
      return false;
  }
  return !values.empty() && table.shape()[1] == 5;
}

}  // namespace

bool DraftTable(const std::vector<Array>& files, FieldDraft& draft) {
  Lines& lines = draft.lines;
  std::int64_t like_yolo = 0;
  constexpr std::size_t kMostNames = 100;
  const Field field{.format = Format::kTable, .names = ClassNames(files)};
  const auto is_label = [](const std::string& name) { return name.ends_with(':'); };
  if (field.names.size() > kMostNames || std::ranges::any_of(field.names, is_label)) return false;
  std::map<std::int64_t, std::int64_t> widths;
  std::int64_t empty = 0;
  // The settings that would end the doubts which files raise, with how many do.
  std::map<std::string, std::int64_t> doubts;
  for (const Array& file : files) {
    FileBytes bytes(file);
    const Field* const fields = &field;
    const NamedArray table = Decode(bytes, {"", {&fields, 1}, {}}).NamedFor(0);
    if (!table.array.ok()) continue;
    ++(table.array.value().size() == 0 ? empty : widths[table.array.value().shape()[1]]);
    like_yolo += IsYoloTable(table.array.value()) ? 1 : 0;
    if (table.doubt)
      ++doubts[table.doubt->remedy == RoundingDoubt().remedy
                   ? "dtype: float64  # guess: this rounds its largest integers; int64 would not"
                   : "header: true  # guess: the lines of words that files start with are no rows"];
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
  for (const auto& [setting, count] : doubts) {
    if (!HasQuorum(std::ssize(files) - count, std::ssize(files))) lines.push_back(setting);
  }
  if (usual->first == 5 && HasQuorum(like_yolo, usual->second)) draft.role = Role::kBoxes;
  NoteFailures(usual->second + empty, files, lines);
  lines.emplace_back("collate: concat  # rows end to end, since their number may vary");
  return true;
}

}  // namespace sureload
