#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "loader/samples/table.h"
#include "sureload/spec.h"

// Placeholders such as {frame-1}, which name a sample's neighbours in its sequence.

namespace sureload {

/// The spec's placeholders in order of first use. An offset is one that adds a number to another,
/// unless a table turns out to have a column of that whole name.
struct Placeholders {
  explicit Placeholders(const Spec& spec);

  std::vector<std::string> plain;
  std::vector<std::string> offsets;
};

/// Adds a column for each offset that the table lacks, and takes from `rows` those whose window
/// leaves its sequence. With `keep_ends` they stay, and name the sequence's end. Throws SpecError.
void AddWindows(const Spec& spec, bool keep_ends, Table& table, std::vector<std::uint32_t>& rows);

}  // namespace sureload
