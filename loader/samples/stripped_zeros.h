#pragma once

#include <string>
#include <vector>

#include "loader/samples/table_files.h"

namespace sureload {

/// A spreadsheet saves 0007 as 7. Where a column of digits names files that exist only with leading
/// zeros, this puts those back, and returns a note for each such column. Throws SpecError if the
/// files have several widths.
std::vector<std::string> RestoreZeros(const TableFiles& files);

}  // namespace sureload
