#pragma once

#include <string>

#include "loader/log/log_entry.h"

namespace sureload {

// Log records as a table that is safe to open in a spreadsheet.

std::string CsvHeader();
/// Text that a spreadsheet would take for a formula gets a ' before it.
std::string CsvRow(const LogEntry& entry, const LogEntry& start);

}  // namespace sureload
