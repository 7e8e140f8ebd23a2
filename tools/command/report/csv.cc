#include "tools/command/report/csv.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <nlohmann/json.hpp>
#include <string_view>

#include "values/text.h"

namespace sureload {
namespace {

constexpr auto kColumns = std::to_array<std::string_view>(
    {"time",     "run",        "event",     "host",     "rank",  "epoch", "step",
     "position", "attempt",    "id",        "name",     "class", "field", "path",
     "shard",    "reason",     "message",   "expected", "found", "row",   "reads",
     "action",   "substitute", "delivered", "error"});

// Always quoted, or a semicolon would start a new cell where that is the separator.
std::string Cell(std::string_view text) {
  const bool formula = Trim(text).find_first_of("=+-@") == 0;
  return fmt::format("\"{}{}\"", formula ? "'" : "",
                     fmt::join(Split(PrintableLine(text), '"'), "\"\""));
}

}  // namespace

std::string CsvHeader() { return fmt::format("{}", fmt::join(kColumns, ",")); }

std::string CsvRow(const LogEntry& entry, const LogEntry& start) {
  auto record = nlohmann::json::parse(entry.line);
  record["host"] = start.host;
  if (!entry.path.empty()) record["path"] = entry.path;
  std::string row;
  for (const std::string_view column : kColumns) {
    const auto value = record.find(column);
    if (value != record.end() && value->is_string())
      row += Cell(value->get_ref<const std::string&>());
    if (value != record.end() && value->is_number()) row += value->dump();
    row += ',';
  }
  row.pop_back();
  return row;
}

}  // namespace sureload
