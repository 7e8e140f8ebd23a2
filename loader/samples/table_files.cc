#include "loader/samples/table_files.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <system_error>

#include "loader/io/deadline.h"
#include "loader/samples/source.h"
#include "loader/spec/validate.h"
#include "loader/syntax/text_file.h"
#include "sureload/errors.h"
#include "values/text.h"

namespace sureload {

bool TableFiles::CanFill(const Pattern& pattern) const {
  return std::ranges::all_of(pattern.names(),
                             [&](const std::string& name) { return table.Find(name) >= 0; });
}

std::string TableFiles::PathOf(const Pattern& pattern, std::size_t row) const {
  std::vector<std::string_view> values;
  for (const std::string& name : pattern.names())
    values.push_back(table.columns[table.Find(name)].cells[row]);
  return NormalizePath(pattern.Expand(values));
}

bool TableFiles::MayBeAbsent(const Pattern& pattern, std::size_t row) const {
  const std::string path = PathOf(pattern, row);
  if (manifest != nullptr && manifest->Find(path)) return false;
  try {
    WithDeadline(spec.io, "opening " + path,
                 [storage = file_system, whole = JoinPath(spec.root, path)] {
                   storage->Open(whole, Cache::kUse);
                 });
    return false;
  } catch (const std::system_error&) {
    return true;
  }
}

std::optional<Refusal> CheckEncoding(const TableFiles& files) {
  // One name that opens shows that the files' own names are in the table's encoding.
  constexpr int kMostOpened = 8;
  const Table& table = files.table;
  if (table.utf8) return std::nullopt;
  const auto foreign = [](std::string_view text) { return ValidUtf8Length(text) < text.size(); };
  const auto message = [&](std::size_t row, std::string_view text) {
    return fmt::format("{}: \"{}\" shows that {}", table.Where(row),
                       PrintableLine(text.substr(0, 100)), kNotUtf8);
  };
  for (const Field& field : files.spec.fields) {
    const Pattern pattern(field.path);
    if (field.path.empty() || !files.CanFill(pattern)) continue;
    std::vector<std::size_t> absent;
    for (std::size_t row = 0; row < table.rows && absent.size() < kMostOpened; ++row) {
      if (!foreign(files.PathOf(pattern, row))) continue;
      absent.push_back(row);
      if (files.MayBeAbsent(pattern, row)) continue;
      absent.clear();
      break;
    }
    if (!absent.empty()) throw SpecError(message(absent[0], files.PathOf(pattern, absent[0])));
  }
  // The names of files are bytes, and so may a class be that is named after a folder.
  std::set<std::string> texts;
  std::set<std::string> in_paths;
  for (const Field& field : files.spec.fields) {
    for (const std::string& name : Source::Placeholders(field))
      (field.value.empty() && field.class_of.empty() ? in_paths : texts).insert(name);
  }
  for (const Column& column : table.columns) {
    for (std::size_t row = 0;
         row < table.rows && texts.contains(column.name) && !in_paths.contains(column.name);
         ++row) {
      if (foreign(column.cells[row])) return Refusal{"samples", message(row, column.cells[row])};
    }
  }
  return std::nullopt;
}

}  // namespace sureload
