#include "loader/samples/windows.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <map>
#include <set>

#include "loader/samples/source.h"
#include "loader/spec/validate.h"
#include "values/text.h"

namespace sureload {
namespace {

struct Offset {
  std::string base;
  std::int64_t by = 0;
};

// Enough for nanoseconds since 1970, with room to add to.
std::optional<std::int64_t> FrameNumber(std::string_view text) {
  const auto number = AllDigits(text) ? ParseInteger(text) : std::nullopt;
  return number < std::int64_t{1} << 62 ? number : std::nullopt;
}

std::optional<Offset> ReadOffset(std::string_view name) {
  const std::size_t sign = name.find_last_of("+-");
  const auto by =
      sign == std::string_view::npos ? std::nullopt : FrameNumber(Trim(name.substr(sign + 1)));
  if (!by) return std::nullopt;
  return Offset{std::string(Trim(name.substr(0, sign))), name[sign] == '-' ? -*by : *by};
}

struct Sequence {
  std::int64_t first = std::numeric_limits<std::int64_t>::max();
  std::int64_t last = 0;
  // What its numbers are padded to with zeros.
  std::size_t width = 0;
};

// The columns that tell sequences apart: the others in the patterns that have this offset.
std::set<int> SequenceColumns(const Spec& spec, const std::string& name, const Table& table,
                              std::size_t own_columns) {
  std::set<int> columns;
  for (const Field& field : spec.fields) {
    const std::vector<std::string> names = Source::Placeholders(field);
    if (std::ranges::count(names, name) == 0) continue;
    for (const std::string& other : names) {
      const int column = table.Find(other);
      if (column >= 0 && std::cmp_less(column, own_columns) &&
          other != ReadOffset(name).value().base)
        columns.insert(column);
    }
  }
  return columns;
}

Column OffsetColumn(const Spec& spec, const std::string& name, const std::set<int>& others,
                    const Table& table, std::vector<bool>& leaves) {
  const auto [base, by] = ReadOffset(name).value();
  if (table.Find(base) < 0)
    FailAt(spec.origin, "fields",
           fmt::format("{{{}}} needs a path with {{{}}} and no offset", name, base));
  const StringTable& cells = table.columns[table.Find(base)].cells;
  std::map<std::vector<std::string_view>, Sequence> sequences;
  std::vector<const Sequence*> sequence_of(table.rows);
  std::vector<std::string_view> key;
  for (std::size_t row = 0; row < table.rows; ++row) {
    const auto number = FrameNumber(cells[row]);
    if (!number) continue;
    key.clear();
    for (const int column : others) key.push_back(table.columns[column].cells[row]);
    Sequence& sequence = sequences[key];
    sequence = {
        std::min(sequence.first, *number), std::max(sequence.last, *number),
        cells[row].starts_with('0') ? std::max(sequence.width, cells[row].size()) : sequence.width};
    sequence_of[row] = &sequence;
  }
  if (sequences.empty()) {
    FailAt(spec.origin, "fields",
           fmt::format("{{{}}} needs {{{}}} to be a whole number, and not \"{}\"; write what "
                       "stands around the number in the path",
                       name, base, PrintableLine(cells[0])));
  }
  Column column{name};
  for (std::size_t row = 0; row < table.rows; ++row) {
    const Sequence* sequence = sequence_of[row];
    if (sequence == nullptr) {
      column.Add({});
      continue;
    }
    const std::int64_t wanted = FrameNumber(cells[row]).value() + by;
    const std::int64_t within = std::clamp(wanted, sequence->first, sequence->last);
    if (within != wanted) leaves[row] = true;
    column.Add({CellKind::kUntyped,
                fmt::format("{:0>{}}", within, std::max<std::size_t>(sequence->width, 1))});
  }
  return column;
}

}  // namespace

Placeholders::Placeholders(const Spec& spec) {
  std::vector<std::string> all;
  const auto add = [&](const Field& field) {
    for (const std::string& name : Source::Placeholders(field)) {
      if (std::ranges::count(all, name) == 0) all.push_back(name);
    }
  };
  std::ranges::for_each(spec.fields, add);
  for (const auto& [key, pattern] : SamplingPatterns(spec)) add({.value = pattern});
  for (const std::string& name : all) {
    const auto offset = ReadOffset(name);
    (offset && std::ranges::count(all, offset->base) > 0 ? offsets : plain).push_back(name);
  }
}

std::vector<bool> AddWindows(const Spec& spec, Table& table) {
  const std::size_t own_columns = table.columns.size();
  std::vector<bool> leaves;
  for (const std::string& name : Placeholders(spec).offsets) {
    if (table.Find(name) >= 0) continue;
    leaves.resize(table.rows);
    table.columns.push_back(
        OffsetColumn(spec, name, SequenceColumns(spec, name, table, own_columns), table, leaves));
  }
  return leaves;
}

bool CutsSequence(const Spec& spec, const Table& table, std::size_t own_columns,
                  std::span<const std::uint32_t> all, std::span<const std::uint32_t> kept) {
  for (const Column& offset : std::span(table.columns).subspan(own_columns)) {
    const std::set<int> columns = SequenceColumns(spec, offset.name, table, own_columns);
    // For each sequence, its rows and those of them that were kept.
    std::map<std::vector<std::string_view>, std::pair<std::int64_t, std::int64_t>> counts;
    std::vector<std::string_view> key;
    const auto counts_of = [&](std::uint32_t row) -> auto& {
      key.clear();
      for (const int column : columns) key.push_back(table.columns[column].cells[row]);
      return counts[key];
    };
    for (const std::uint32_t row : all) ++counts_of(row).first;
    for (const std::uint32_t row : kept) ++counts_of(row).second;
    for (const auto& [sequence, count] : counts) {
      if (count.second > 0 && count.second < count.first) return true;
    }
  }
  return false;
}

std::string SequencePattern(const Spec& spec, const Table& table, std::size_t own_columns) {
  std::string pattern;
  for (const int column :
       SequenceColumns(spec, table.columns.at(own_columns).name, table, own_columns))
    pattern += fmt::format("{}{{{}}}", pattern.empty() ? "" : "/", table.columns[column].name);
  return pattern;
}

}  // namespace sureload
