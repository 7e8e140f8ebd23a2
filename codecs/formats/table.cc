// Numbers in text, as in the labels of YOLO and KITTI.

#include <fmt/core.h>

#include <fmt/ranges.h>
#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "codecs/registry.h"
#include "codecs/wrong_file.h"
#include "values/elements.h"
#include "values/encoding.h"
#include "values/text.h"

namespace sureload {
namespace {

struct TableLine {
  std::int64_t number = 0;
  std::vector<std::string_view> cells;
};

std::string FindTableMistake(const Field& field) {
  if (field.dtype && (IsText(*field.dtype) || IsComplex(*field.dtype)))
    return "a table needs a real `dtype`, such as float32";
  return "";
}

Array NoTableRows(const Field& field) {
  return {field.dtype.value_or(DType::kFloat64), {0, field.columns.value_or(0)}};
}

// A space stands for any white space.
std::vector<std::string_view> SplitCells(std::string_view line, char separator) {
  std::vector<std::string_view> cells = separator == ' ' ? Words(line) : Split(line, separator);
  for (std::string_view& cell : cells) {
    cell = Trim(cell);
    if (cell.size() >= 2 && cell.front() == '"' && cell.back() == '"')
      cell = cell.substr(1, cell.size() - 2);
  }
  return cells;
}

// A spreadsheet's error, such as #DIV/0!, and the 1.#INF of Windows are cells and no comments.
std::string_view WithoutComment(std::string_view line) {
  const std::size_t mark = line.find('#');
  if (mark == std::string_view::npos) return line;
  const std::string_view rest = line.substr(mark + 1);
  const std::size_t end = rest.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ/0");
  const bool shouts = end > 0 && end < rest.size() && (rest[end] == '!' || rest[end] == '?');
  const std::string_view word = rest.substr(0, end);
  const bool cell = shouts || word == "N/A" || word == "NV" ||
                    (line.substr(0, mark).ends_with("1.") && !word.empty());
  return cell ? line : line.substr(0, mark);
}

// Whether tabs part the cells, since spaces stand within numbers such as "1 200" and no others.
bool SpacesThousandsBetweenTabs(std::span<const std::string_view> lines) {
  bool any = false;
  for (const std::string_view line : lines) {
    if (line.find(' ') == std::string_view::npos) continue;
    for (const std::string_view cell : SplitCells(line, '\t')) {
      const std::vector<std::string_view> words = Words(cell);
      if (words.size() < 2 || !ParseNumber(words.back())) continue;
      if (cell.size() == line.size() || !JoinThousands(cell)) return false;
      any = true;
    }
  }
  return any;
}

// Whether it looks like a list of points, as in "10 200; 30 400" or "10,20 300,40".
bool MayListPairs(const TableLine& row, char separator) {
  const auto spaced = [](std::string_view cell) {
    return cell.find(' ') != std::string_view::npos && JoinThousands(cell);
  };
  const std::span<const std::string_view> cells = row.cells;
  const bool inner = separator == ',' && cells.size() > 2;
  return std::ranges::all_of(inner ? cells.subspan(1, cells.size() - 2) : cells, spaced);
}

// The last line shows the separator, since a title may have any.
std::pair<std::vector<TableLine>, char> SplitTable(std::string_view text, bool may_take_tabs) {
  std::vector<std::string_view> lines =
      Split(text, text.find('\n') == std::string_view::npos ? '\r' : '\n');
  char separator = ' ';
  for (std::string_view& line : lines) {
    line = Trim(WithoutComment(line));
    if (line.empty()) continue;
    const auto has = [&](char each) { return line.find(each) != std::string_view::npos; };
    separator = has(';') ? ';' : (has(',') ? ',' : ' ');
  }
  if (may_take_tabs && separator == ' ' && SpacesThousandsBetweenTabs(lines)) separator = '\t';
  std::vector<TableLine> rows;
  for (std::int64_t i = 0; i < std::ssize(lines); ++i) {
    TableLine row{i + 1, SplitCells(lines[i], separator)};
    if (!std::ranges::all_of(row.cells, &std::string_view::empty)) rows.push_back(std::move(row));
  }
  return {std::move(rows), separator};
}

// Spreadsheets that separate by semicolons write decimal commas.
std::optional<long double> ParseCell(std::string_view cell, char separator, const Field& field) {
  if (const auto name = std::ranges::find(field.names, cell); name != field.names.end())
    return name - field.names.begin();
  if (const auto number = ParseExactly(cell)) return number;
  const std::optional<std::string> joined = JoinThousands(cell);
  if (separator != ';') return joined ? ParseExactly(*joined) : std::nullopt;
  std::string pointed = joined.value_or(std::string(cell));
  std::ranges::replace(pointed, ',', '.');
  return ParseExactly(pointed);
}

Fault DescribeBadCell(std::string_view cell, std::int64_t line, const Field& field) {
  std::string advice = "list such words under `names`";
  if (cell.find_first_of(" \t") != std::string_view::npos) {
    advice = "the file mixes separators, or has decimal commas and no semicolons between its cells";
  } else if (!field.names.empty()) {
    advice = Suggest(cell, std::vector<std::string_view>(field.names.begin(), field.names.end()));
  }
  return {Reason::kValues,
          fmt::format("line {} has \"{}\", which is no number{}; {}", line, cell.substr(0, 40),
                      field.names.empty() ? "" : " and not among `names`", advice)};
}

// Beyond 64 bits, not even `number` holds the cell's digits.
bool WouldRound(std::string_view cell, long double number) {
  if (cell.starts_with('-') || cell.starts_with('+')) cell.remove_prefix(1);
  return !cell.empty() && AllDigits(cell) &&
         (static_cast<double>(number) != number || std::fabs(number) >= 0x1p64L);
}

Result<Array> ParseRows(std::span<const TableLine> rows, char separator, const Field& field,
                        std::optional<Fault>& doubt) {
  // Some writers put a separator after every cell.
  const bool closed =
      field.columns != std::ssize(rows[0].cells) &&
      std::ranges::all_of(rows, [](const TableLine& row) { return row.cells.back().empty(); });
  const auto width_of = [&](const TableLine& row) {
    return std::ssize(row.cells) - (closed ? 1 : 0);
  };
  const std::int64_t width = field.columns.value_or(width_of(rows[0]));
  std::vector<long double> numbers;
  for (const TableLine& row : rows) {
    for (const std::string_view cell : std::span(row.cells).first(width_of(row))) {
      const auto number = cell.empty() ? std::numeric_limits<long double>::quiet_NaN()
                                       : ParseCell(cell, separator, field);
      if (!number) return DescribeBadCell(cell, row.number, field);
      numbers.push_back(*number);
      if (!field.dtype && !doubt && WouldRound(cell, *number)) doubt = RoundingDoubt();
    }
    if (width_of(row) == width) continue;
    return Fault{Reason::kShape,
                 fmt::format("line {} has {}, where {} belong", row.number,
                             Count(width_of(row), "value"), width),
                 Count(width, "value"), std::to_string(width_of(row)), &row - rows.data()};
  }
  return FromNumbers(numbers, field.dtype.value_or(DType::kFloat64), {std::ssize(rows), width});
}

// A header shows itself by giving each of several columns of numbers a name of its own.
bool NamesColumns(const TableLine& words, const TableLine& first_row, char separator) {
  const std::set<std::string_view> distinct(words.cells.begin(), words.cells.end());
  return words.cells.size() > 1 && distinct.size() == words.cells.size() &&
         words.cells.size() == first_row.cells.size() &&
         std::ranges::any_of(first_row.cells, [&](std::string_view cell) {
           return ParseCell(cell, separator, {}).has_value();
         });
}

Fault SpacesDoubt() {
  return Ambiguity("has cells such as \"1 200\", which may be one number or two",
                   "give the field its `columns`");
}

Fault DoubtHeader(const TableLine& line, const Field& field) {
  return Ambiguity(
      fmt::format("line {} has only words{}, where rows should start: \"{:.60}\"", line.number,
                  field.names.empty() ? "" : " that are not among `names`",
                  fmt::format("{}", fmt::join(line.cells, " "))),
      "if that is a header, give the field `header: true`");
}

Result<Array> ReadNumberTable(const Array& file, const DecodeRequest& request,
                              std::optional<Fault>& doubt) {
  // What a cell of one digit takes until it is a number.
  constexpr std::int64_t kWorkPerByte = 16;
  const Field& field = request.field();
  if (auto fault = FindPlaceholder(file.bytes())) return *fault;
  if (auto fault =
          CheckDecodedSize(DType::kBytes, {std::ssize(file.bytes()), kWorkPerByte}, request.limits))
    return *fault;
  const auto text = ToUtf8(file.text());
  if (!text || text->find('\0') != std::string::npos)
    return DescribeWrongFile(file.bytes(), "a table in text");
  auto [lines, separator] = SplitTable(*text, true);
  if (separator == '\t') {
    // "1 200" may also be two cells, if all rows then have one width as well.
    auto [words, space] = SplitTable(*text, false);
    const std::int64_t width = std::ssize(words.back().cells);
    const bool even = std::ranges::all_of(
        words, [&](const TableLine& row) { return std::ssize(row.cells) == width; });
    if (field.columns == width && width != std::ssize(lines.back().cells))
      std::tie(lines, separator) = std::pair(words, space);
    if (even && !field.columns) doubt = SpacesDoubt();
  }
  const auto first = std::ranges::find_if(lines, [&, separator = separator](const TableLine& line) {
    return field.header == false || std::ranges::any_of(line.cells, [&](std::string_view cell) {
             return ParseCell(cell, separator, field).has_value();
           });
  });
  if (first != lines.begin() && !field.header &&
      (first == lines.end() || !NamesColumns(*std::prev(first), *first, separator)))
    doubt = DoubtHeader(lines[0], field);
  const auto lists_pairs = [&, separator = separator](const TableLine& row) {
    return MayListPairs(row, separator);
  };
  if (first != lines.end() && !field.columns && std::all_of(first, lines.end(), lists_pairs))
    doubt = SpacesDoubt();
  if (first != lines.end()) return ParseRows({first, lines.end()}, separator, field, doubt);
  if (lines.empty() || field.columns == std::ssize(lines.back().cells)) return NoTableRows(field);
  return Doubt("holds words and no numbers, and `columns` does not show them to be a header",
               NoTableRows(field));
}

// Nothing shows a cut between two rows, so a table does not count as examined.
Decoded DecodeTable(FileBytes& file, const DecodeRequest& request) {
  std::optional<Fault> doubt;
  Decoded decoded = Decoded::Only(ReadNumberTable(file.Whole(), request, doubt), Scrutiny::kNone);
  decoded.arrays[0].doubt = std::move(doubt);
  return decoded;
}

}  // namespace

constexpr FileCodec kTableCodec = {
    .name = "table",
    .format = Format::kTable,
    .options = "dtype columns names header",
    .find_mistake = FindTableMistake,
    .empty = NoTableRows,
    .decode = DecodeTable,
};

}  // namespace sureload
