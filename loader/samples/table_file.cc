// Reads sample tables as people and spreadsheets save them.

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "codecs/formats/json_tree.h"
#include "loader/samples/table.h"
#include "loader/syntax/text_file.h"
#include "sureload/errors.h"
#include "values/text.h"

namespace sureload {
namespace {

// Titles and notes may stand above the header.
constexpr int kMostRowsAboveHeader = 30;

[[noreturn]] void Fail(const Table& table, std::uint32_t line, std::string_view cause) {
  throw SpecError(fmt::format("{}:{}: {}{}", table.source, line, cause,
                              table.utf8 ? "" : fmt::format("\nalso, {}", kNotUtf8)));
}

class CsvRows {
 public:
  CsvRows(std::string_view text, char delimiter) : rest_(text), delimiter_(delimiter) {}

  // Moves to the next row that is not blank. Returns false at the end, or at a quote left open.
  bool Next() {
    while (!rest_.empty() && !open_quote_) {
      line_ = next_line_++;
      cells_.clear();
      while (TakeCell()) {
      }
      if (!open_quote_ && !std::ranges::all_of(cells_, &std::string::empty)) return true;
    }
    return false;
  }

  [[nodiscard]] const std::vector<std::string>& cells() const { return cells_; }
  [[nodiscard]] std::uint32_t line() const { return line_; }
  [[nodiscard]] char delimiter() const { return delimiter_; }
  [[nodiscard]] bool open_quote() const { return open_quote_; }

 private:
  // Returns whether the row goes on.
  bool TakeCell() {
    std::string& cell = cells_.emplace_back();
    rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size()));
    while (rest_.starts_with('"')) {
      const std::size_t end = rest_.find('"', 1);
      open_quote_ = end == std::string_view::npos;
      if (open_quote_) return false;
      cell += rest_.substr(1, end - 1);
      rest_.remove_prefix(end + 1);
      if (rest_.starts_with('"')) cell += '"';
    }
    next_line_ += std::ranges::count(cell, '\n');
    std::size_t end = 0;
    while (end < rest_.size() && rest_[end] != delimiter_ && rest_[end] != '\n') ++end;
    cell += Trim(rest_.substr(0, end));
    const bool more = end < rest_.size() && rest_[end] == delimiter_;
    rest_.remove_prefix(std::min(end + 1, rest_.size()));
    return more;
  }

  std::string_view rest_;
  char delimiter_;
  std::vector<std::string> cells_;
  std::uint32_t line_ = 1;
  std::uint32_t next_line_ = 1;
  bool open_quote_ = false;
};

// The row, and the delimiter, that give the most wanted columns; of those the widest, then the
// first.
CsvRows FindHeader(std::string_view text, std::span<const std::string> wanted) {
  CsvRows best(text, ',');
  std::pair<std::ptrdiff_t, bool> best_score = {-1, false};
  for (const char delimiter : {',', '\t', ';', '|'}) {
    CsvRows rows(text, delimiter);
    for (int i = 0; i < kMostRowsAboveHeader && rows.Next(); ++i) {
      const HeaderIndex headers(rows.cells());
      const auto found = std::ranges::count_if(
          wanted, [&](const std::string& name) { return headers.Find(name).has_value(); });
      const std::pair score = {found, rows.cells().size() > 1 && (found == 0 || wanted.size() > 1)};
      if (score <= best_score) continue;
      best_score = score;
      best = rows;
    }
  }
  return best;
}

void ReadCsv(std::string_view text, std::span<const std::string> wanted, Table& table) {
  CsvRows rows = FindHeader(text, wanted);
  const std::vector<std::string> header = rows.cells();
  table.semicolons = rows.delimiter() == ';';
  table.commas = rows.delimiter() == ',';
  const HeaderIndex headers(header);
  std::vector<std::size_t> sources;
  std::vector<Column> columns;
  for (const Column& column : table.columns) {
    const auto source = headers.Find(column.name);
    if (!source && std::ranges::count(wanted, column.name) == 0) continue;
    if (!source) {
      const std::vector<std::string_view> names(header.begin(), header.end());
      Fail(table, rows.line(),
           fmt::format("the spec uses {{{}}}, but the header has no such column; {}", column.name,
                       Suggest(column.name, names)));
    }
    if (headers.Repeats(header[*source]))
      Fail(table, rows.line(), fmt::format("two columns are named \"{}\"", column.name));
    sources.push_back(*source);
    columns.push_back(column);
  }
  table.columns = std::move(columns);
  const auto filled = [](const std::vector<std::string>& cells) {
    return std::find_if_not(cells.rbegin(), cells.rend(),
                            [](const std::string& cell) { return cell.empty(); })
               .base() -
           cells.begin();
  };
  while (rows.Next()) {
    const std::vector<std::string>& cells = rows.cells();
    // Tables that were joined with `cat` repeat their header.
    if (cells == header) continue;
    if (std::cmp_greater(filled(cells), header.size()) || std::ssize(cells) < filled(header)) {
      Fail(table, rows.line(),
           fmt::format("this row has {} but the header has {}{}", Count(std::ssize(cells), "cell"),
                       header.size(),
                       cells.size() > header.size()
                           ? "; put quotes around values that hold the separator"
                           : ""));
    }
    for (std::size_t i = 0; i < sources.size(); ++i) {
      const std::string_view cell =
          sources[i] < cells.size() ? std::string_view(cells[sources[i]]) : "";
      table.columns[i].Add({cell.empty() ? CellKind::kAbsent : CellKind::kUntyped, cell});
    }
    table.lines.edit().push_back(rows.line());
  }
  if (rows.open_quote()) Fail(table, rows.line(), "a quote is never closed");
}

void ReadJsonLines(std::string_view text, std::span<const std::string> wanted, Table& table) {
  std::uint32_t line = 0;
  std::vector<bool> seen(table.columns.size());
  std::vector<std::string> keys;
  for (const std::string_view source : Split(text, '\n')) {
    ++line;
    if (Trim(source).empty()) continue;
    const auto parsed = ParseJson(source);
    if (!parsed.ok() || !parsed.value().is_object())
      Fail(table, line, "expected one whole JSON object on each line");
    const nlohmann::json& row = parsed.value();
    keys.clear();
    for (const auto& item : row.items()) keys.push_back(item.key());
    std::optional<HeaderIndex> headers;
    for (std::size_t i = 0; i < seen.size(); ++i) {
      Column& column = table.columns[i];
      // Most rows spell their keys as the spec does, and need no index.
      const bool exact = row.contains(column.name);
      if (!exact && !headers) headers.emplace(keys);
      const auto key = exact ? std::optional<std::size_t>(
                                   std::ranges::lower_bound(keys, column.name) - keys.begin())
                             : headers->Find(column.name);
      seen[i] = seen[i] || key;
      if (!key || row[keys[*key]].is_null()) {
        column.Add({});
      } else if (const auto& value = row[keys[*key]]; value.is_string()) {
        column.Add({CellKind::kText, value.get_ref<const std::string&>()});
      } else if (IsBrokenString(value)) {
        Fail(table, line,
             fmt::format("\"{}\" holds half a surrogate pair, which UTF-8 cannot hold",
                         column.name));
      } else {
        column.Add({CellKind::kJson, DumpJson(value)});
      }
    }
    table.lines.edit().push_back(line);
  }
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (seen[i]) continue;
    const std::vector<std::string_view> names(keys.begin(), keys.end());
    Fail(table, 1,
         fmt::format("the spec uses {{{}}}, but no row has that key; {}", wanted[i],
                     Suggest(wanted[i], names)));
  }
  for (std::size_t i = seen.size(); i > wanted.size(); --i) {
    if (!seen[i - 1])
      table.columns.erase(table.columns.begin() + static_cast<std::ptrdiff_t>(i - 1));
  }
}

}  // namespace

Table ReadTable(const std::string& path, std::span<const std::string> wanted,
                const std::string& encoding, std::span<const std::string> optional) {
  Table table{.source = path};
  for (const std::string& name : wanted) table.columns.push_back({name});
  for (const std::string& name : optional) table.columns.push_back({name});
  if (table.Find("name") < 0) table.columns.push_back({"name"});
  const std::string text = ReadTextFile(path, "sample table", encoding);
  table.utf8 = ValidUtf8Length(text) == text.size();
  const std::string_view start = Trim(text);
  if (start.starts_with('['))
    Fail(table, 1, "this is a JSON list; write JSON Lines, with one object on each line");
  if (start.starts_with('{')) {
    ReadJsonLines(text, wanted, table);
  } else if (!start.empty()) {
    ReadCsv(text, wanted, table);
  }
  table.rows = table.lines.size();
  if (table.rows == 0) Fail(table, 1, "the sample table has no rows");
  return table;
}

}  // namespace sureload
