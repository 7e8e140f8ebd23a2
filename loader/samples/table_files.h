#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>

#include "loader/io/manifest.h"
#include "loader/samples/table.h"
#include "loader/syntax/mistake.h"
#include "loader/syntax/pattern.h"
#include "sureload/file_system.h"
#include "sureload/spec.h"

namespace sureload {

/// A table that was just read, with the files that it names.
struct TableFiles {
  const Spec& spec;
  const std::shared_ptr<FileSystem>& file_system;
  const Manifest* manifest;
  Table& table;

  /// False for a pattern with an offset.
  [[nodiscard]] bool CanFill(const Pattern& pattern) const;
  [[nodiscard]] std::string PathOf(const Pattern& pattern, std::size_t row) const;
  /// Whether the file is in no manifest and does not open, for whatever cause.
  [[nodiscard]] bool MayBeAbsent(const Pattern& pattern, std::size_t row) const;
};

/// Throws SpecError if a cell that is not UTF-8 names a file that is not there. Gives a refusal if
/// one would be delivered as text.
std::optional<Refusal> CheckEncoding(const TableFiles& files);

}  // namespace sureload
