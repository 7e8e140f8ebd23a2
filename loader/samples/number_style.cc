#include "loader/samples/number_style.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <set>
#include <string_view>

#include "sureload/errors.h"
#include "values/text.h"

namespace sureload {
namespace {

// The number, if `text` is one with this decimal mark and perhaps the other mark between thousands.
std::optional<std::string> Read(std::string_view text, char decimal) {
  const std::size_t sign = text.starts_with('-') || text.starts_with('+') ? 1 : 0;
  const std::size_t end = std::min(text.find_first_of(std::string{decimal, 'e', 'E'}), text.size());
  const auto groups = Split(text.substr(sign, end - sign), decimal == ',' ? '.' : ',');
  std::string plain(text.substr(0, sign));
  for (const std::string_view& group : groups) {
    const bool first = &group == groups.data();
    if (groups.size() > 1 && (group.empty() || !AllDigits(group) ||
                              (first ? group.size() > 3 || group[0] == '0' : group.size() != 3)))
      return std::nullopt;
    plain += group;
  }
  std::string rest(text.substr(end));
  if (rest.starts_with(decimal)) rest[0] = '.';
  return ParseNumber(plain + rest) ? std::optional(plain + rest) : std::nullopt;
}

}  // namespace

bool NumberStyle::HoldsLists(const Table& table, int column) {
  std::optional<std::size_t> ends_in_zero;
  std::set<std::size_t> decimals;
  bool lists = false;
  for (std::size_t row = 0; row < table.rows; ++row) {
    const std::string_view text = table.columns[column][row].text;
    if (table.columns[column][row].kind != CellKind::kUntyped || JoinThousands(text)) continue;
    if (text.find('.') != std::string_view::npos && (Read(text, '.') || Read(text, ',')))
      return false;
    const std::size_t comma = text.find(',');
    if (comma == std::string_view::npos ||
        text.find_first_not_of("0123456789,- ") != std::string_view::npos || Read(text, '.'))
      continue;
    lists |= table.commas || !Read(text, ',');
    decimals.insert(text.size() - comma - 1);
    if (text.ends_with('0') && text.size() - comma > 2) ends_in_zero = row;
  }
  // A spreadsheet gives all its fractions one length, or else ends none in a zero.
  if (lists || table.semicolons || !ends_in_zero || decimals.size() < 2) return lists;
  throw SpecError(
      fmt::format("{}: \"{}\" in the column \"{}\" may be a fraction or a list; give the field "
                  "`dtype: float64` or `dtype: text`",
                  table.Where(*ends_in_zero), table.columns[column][*ends_in_zero].text,
                  table.columns[column].name));
}

bool NumberStyle::SpacesThousands(const Table& table, int column) {
  for (std::size_t row = 0; row < table.rows; ++row) {
    const std::string_view text = table.columns[column][row].text;
    if (text.find(' ') != std::string_view::npos &&
        text.find_first_not_of("0123456789.,- ") == std::string_view::npos && !JoinThousands(text))
      return false;
  }
  return true;
}

NumberStyle NumberStyle::Of(const Table& table, int column) {
  std::size_t commas = 0;
  std::size_t points = 0;
  std::optional<std::size_t> doubtful;
  std::size_t dotted = 0;
  // "1.234" is taken as Python would, unless the table gives cause for doubt.
  bool cause = table.semicolons;
  for (std::size_t row = 0; row < table.rows; ++row) {
    const Cell cell = table.columns[column][row];
    if (cell.kind != CellKind::kUntyped || cell.text.find_first_of(",.") == std::string_view::npos)
      continue;
    const bool comma = Read(cell.text, ',').has_value();
    const bool point = Read(cell.text, '.').has_value();
    commas += comma && !point ? 1 : 0;
    points += point && !comma ? 1 : 0;
    if (!comma || !point) continue;
    const bool has_comma = cell.text.find(',') != std::string_view::npos;
    // Between semicolons, "1,234" is what a spreadsheet writes for 1.234.
    commas += has_comma && table.semicolons ? 1 : 0;
    dotted += has_comma ? 0 : 1;
    if (!doubtful || (has_comma && !cause)) doubtful = row;
    cause |= has_comma;
  }
  // One stray "1,5" must not make thousands of a column of "1.234" and its like.
  const bool outweighed = !table.semicolons && commas > 0 && dotted > commas;
  if (doubtful && (outweighed || ((cause || commas > 0) && (commas > 0) == (points > 0)))) {
    throw SpecError(fmt::format(
        "{}: \"{}\" in the column \"{}\" may have a decimal mark or a thousands mark; save numbers "
        "with no thousands marks and one kind of decimal mark, or set `dtype: text`",
        table.Where(*doubtful), table.columns[column][*doubtful].text, table.columns[column].name));
  }
  return {commas > points};
}

std::string NumberStyle::Plain(const std::string& text) const {
  if (auto joined = spaced_thousands ? JoinThousands(text) : std::nullopt) {
    std::ranges::replace(*joined, ',', '.');
    return *joined;
  }
  if (text.find_first_of(",.") == std::string::npos) return text;
  if (auto plain = Read(text, decimal_comma ? ',' : '.')) return *plain;
  return decimal_comma || !stray_commas ? text : Read(text, ',').value_or(text);
}

}  // namespace sureload
