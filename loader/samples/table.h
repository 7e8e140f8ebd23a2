#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sureload/array.h"
#include "values/string_table.h"

namespace sureload {

enum class CellKind : std::uint8_t {
  kAbsent,
  /// Text that may stand for a number, as in a CSV file or a file name.
  kUntyped,
  kText,
  /// A number, a boolean, a list or an object, as JSON.
  kJson,
  /// From PackArray.
  kArray,
};

struct Cell {
  CellKind kind = CellKind::kAbsent;
  std::string_view text;
};

struct Column {
  std::string name;
  StringTable cells;
  /// Empty if all cells are kUntyped.
  Flat<CellKind> kinds;

  void Add(Cell cell) {
    if (cell.kind != CellKind::kUntyped || !kinds.empty()) {
      kinds.edit().resize(cells.size(), CellKind::kUntyped);
      kinds.edit().push_back(cell.kind);
    }
    cells.Add(cell.text);
  }
  [[nodiscard]] Cell operator[](std::size_t row) const {
    return {kinds.empty() ? CellKind::kUntyped : kinds[row], cells[row]};
  }
  void Transfer(auto& snapshot) { snapshot(name, cells, kinds); }
};

/// What is known of each sample before any file is read, by column.
struct Table {
  /// For messages: a file's path, or "samples=".
  std::string source;
  std::vector<Column> columns;
  std::size_t rows = 0;
  /// Each row's line in `source`, if that is a file.
  Flat<std::uint32_t> lines;
  /// Semicolons separate the cells, as they do where the comma is the decimal mark.
  bool semicolons = false;
  /// Commas do, so one within a cell is no decimal mark unless the spec says so.
  bool commas = false;
  /// False if the file holds bytes that are not.
  bool utf8 = true;
  /// False if the paths come from a listing, where a backslash is a part of a name.
  bool backslash_separates = true;

  /// The column's index, or -1.
  [[nodiscard]] int Find(std::string_view name) const;
  /// As in "train.csv:17".
  [[nodiscard]] std::string Where(std::size_t row) const;
  void Transfer(auto& snapshot) {
    snapshot(source, columns, rows, lines, semicolons, commas, utf8, backslash_separates);
  }
};

/// Reads CSV, TSV or JSON Lines. It keeps only the `wanted` columns and, if they are there, `name`
/// and the `optional` ones. Throws SpecError.
Table ReadTable(const std::string& path, std::span<const std::string> wanted,
                const std::string& encoding = "", std::span<const std::string> optional = {});

inline constexpr std::string_view kNotUtf8 =
    "the sample table is not UTF-8; save it as UTF-8, or name its encoding in the spec, as in "
    "`encoding: windows-1252`";

/// Finds columns by the names that a spec uses, whatever their headers' case and spacing.
class HeaderIndex {
 public:
  explicit HeaderIndex(std::span<const std::string> headers);

  /// The first header that is just that name, or else the first that stands for it.
  [[nodiscard]] std::optional<std::size_t> Find(const std::string& wanted) const;
  [[nodiscard]] bool Repeats(const std::string& header) const { return exact_.count(header) > 1; }

 private:
  std::multimap<std::string, std::size_t> exact_;
  std::map<std::string, std::size_t> plain_;
};

/// An array as the text of a kArray cell, and back.
std::string PackArray(const Array& array);
Array UnpackArray(std::string_view packed);

}  // namespace sureload
