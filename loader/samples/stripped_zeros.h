#pragma once

#include <memory>
#include <string>
#include <vector>

#include "loader/io/manifest.h"
#include "loader/samples/table.h"
#include "sureload/file_system.h"
#include "sureload/spec.h"

namespace sureload {

/// A spreadsheet saves 0007 as 7. Where a column of digits names files that exist only with leading
/// zeros, this puts those back, and returns a note for each such column. Throws SpecError if the
/// files have several widths.
std::vector<std::string> RestoreZeros(const Spec& spec,
                                      const std::shared_ptr<FileSystem>& file_system,
                                      const Manifest* manifest, Table& table);

}  // namespace sureload
