#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Keeps the loaders of a process from giving one class two numbers, as those of a training and a
// validation folder do if one of them lacks a class.

namespace sureload {

/// The same for names that are surely of one class: "Cat" and "cat ", or "1" and "1.0".
std::string LooseClassName(std::string_view name);

struct Numbering {
  /// Tells the data from other data. It is shown to the user.
  std::string source;
  /// For each field that has classes, its names by number.
  std::vector<std::vector<std::string>> fields;
  /// The user has listed them all.
  bool chosen = false;
  /// Tells apart sources that the user cannot name, such as rows that were given in Python.
  std::string fingerprint;
};

struct NumberingClash {
  /// An index into Numbering::fields.
  std::size_t field = 0;
  std::string description;
  /// The earlier loader's names, and then those that it lacks. Empty if the two spell a class
  /// differently, which no one list mends.
  std::vector<std::string> both;
};

/// Compares it with those of earlier loaders, and remembers it if they agree. It takes the place
/// of an earlier one of its source. Thread-safe.
std::optional<NumberingClash> RegisterNumbering(Numbering numbering);

}  // namespace sureload
