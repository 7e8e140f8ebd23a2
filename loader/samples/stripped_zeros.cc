#include "loader/samples/stripped_zeros.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <limits>
#include <optional>
#include <set>
#include <string_view>

#include "loader/io/walk.h"
#include "loader/spec/validate.h"
#include "loader/syntax/pattern.h"
#include "loader/syntax/text_file.h"
#include "sureload/errors.h"
#include "values/text.h"

namespace sureload {
namespace {

bool Padded(std::string_view digits) { return digits.size() > 1 && digits[0] == '0'; }

// The row with the fewest digits, if the column is all numbers and none has a leading zero.
std::optional<std::size_t> ShortestNumber(const Column& column) {
  std::optional<std::size_t> shortest;
  for (std::size_t row = 0; row < column.cells.size(); ++row) {
    const std::string_view cell = column.cells[row];
    if (!AllDigits(cell) || Padded(cell)) return std::nullopt;
    if (!cell.empty() && (!shortest || cell.size() < column.cells[*shortest].size()))
      shortest = row;
  }
  return shortest;
}

struct Restorer : TableFiles {
  // The widths that show in the files' names: of those with leading zeros, and of the shortest
  // other.
  [[nodiscard]] std::set<std::size_t> Widths(const Pattern& pattern,
                                             std::size_t placeholder) const {
    std::set<std::size_t> widths;
    std::size_t shortest = std::numeric_limits<std::size_t>::max();
    std::vector<std::string_view> values;
    const auto visit = [&](std::string_view path) {
      if (!pattern.Match(path, values) || !AllDigits(values[placeholder])) return;
      const std::size_t width = values[placeholder].size();
      Padded(values[placeholder]) ? void(widths.insert(width))
                                  : void(shortest = std::min(shortest, width));
    };
    if (manifest != nullptr) {
      manifest->ForEach([&](std::string_view path, const ManifestEntry&) { visit(path); });
    } else if (!spec.root.starts_with("http") || !spec.shards.empty()) {
      Walk(
          file_system, spec.root, pattern.Folder(), spec.io,
          [&](std::string_view folder) { return pattern.MayMatchBelow(folder); }, visit);
    }
    // Files with short numbers show that the names are not padded, so the one sought is just
    // missing.
    return !widths.empty() && shortest < *widths.begin() ? std::set<std::size_t>() : widths;
  }

  [[nodiscard]] std::optional<std::string> Restore(const Pattern& pattern,
                                                   std::size_t placeholder) const {
    Column& column = table.columns[table.Find(pattern.names()[placeholder])];
    const auto row = ShortestNumber(column);
    // Whatever the cause, the listing decides, so that a passing error cannot set one rank apart.
    if (!row || !MayBeAbsent(pattern, *row)) return std::nullopt;
    // Only that row's own folder need be listed, and its cells may hold slashes.
    std::vector<std::string> parts;
    for (const std::string& name : pattern.names()) {
      const std::string_view cell = table.columns[table.Find(name)].cells[*row];
      parts.push_back(AllDigits(cell) ? "{" + name + "}" : Pattern::Literal(cell));
    }
    const Pattern narrow(NormalizePath(
        pattern.Expand(std::vector<std::string_view>(parts.begin(), parts.end()), true)));
    const std::set<std::size_t> widths =
        Widths(narrow, std::ranges::find(narrow.names(), column.name) - narrow.names().begin());
    if (widths.empty() || *widths.rbegin() <= column.cells[*row].size()) return std::nullopt;
    if (widths.size() > 1) {
      throw SpecError(fmt::format(
          "{}: \"{}\" seems to have lost its leading zeros, and the files have {} digits; save the "
          "column \"{}\" as text",
          table.Where(*row), column.cells[*row], fmt::join(widths, " or "), column.name));
    }
    Column padded{column.name};
    for (std::size_t i = 0; i < table.rows; ++i) {
      const Cell cell = column[i];
      cell.text.empty()
          ? padded.Add(cell)
          : padded.Add({CellKind::kUntyped, fmt::format("{:0>{}}", cell.text, *widths.begin())});
    }
    column = std::move(padded);
    return fmt::format(
        "{}: the column \"{}\" lacks the leading zeros of the files' names, so it is read with {} "
        "digits",
        table.source, column.name, *widths.begin());
  }
};

}  // namespace

std::vector<std::string> RestoreZeros(const TableFiles& files) {
  std::vector<std::string> notes;
  std::set<std::string> seen;
  for (const Field& field : files.spec.fields) {
    for (const std::string& text : PathPatterns(field)) {
      const Pattern pattern(text);
      for (std::size_t i = 0; i < pattern.names().size() && files.CanFill(pattern); ++i) {
        if (!seen.insert(pattern.names()[i]).second) continue;
        if (auto note = Restorer{files}.Restore(pattern, i)) notes.push_back(*note);
      }
    }
  }
  return notes;
}

}  // namespace sureload
