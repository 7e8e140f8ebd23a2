#pragma once

#include <cstdint>
#include <span>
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

/// Adds a column for each offset that the table lacks. Gives for each row whether its window leaves
/// its sequence, or nothing if there is no window. Such a row names the sequence's end instead.
/// Throws SpecError.
std::vector<bool> AddWindows(const Spec& spec, Table& table);

/// Whether some sequence that windows slide along has rows among `kept` and others among `all`.
/// `own_columns` counts the columns that the table had before AddWindows.
bool CutsSequence(const Spec& spec, const Table& table, std::size_t own_columns,
                  std::span<const std::uint32_t> all, std::span<const std::uint32_t> kept);

/// The placeholders that tell those sequences apart, as in "{town}/{route}". Empty if there is only
/// one.
std::string SequencePattern(const Spec& spec, const Table& table, std::size_t own_columns);

}  // namespace sureload
