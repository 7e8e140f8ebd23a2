#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "tools/command/infer/file_name.h"

namespace sureload {

/// Files that play one part in their samples, and so make one field.
struct Family {
  std::string name;
  std::string pattern;
  /// In lower case; the commonest, if the pattern leaves it open.
  std::string extension;
  std::vector<const FileName*> files;
  /// How many of the samples have no such file.
  std::int64_t lacking = 0;
};

/// A level of folders that varies between samples.
struct Placeholder {
  std::string name;
  std::set<std::string> values;
};

struct Pairing {
  std::vector<Family> families;
  std::vector<Placeholder> placeholders;
  std::int64_t samples = 0;
  /// The files that no pattern matches.
  std::vector<const FileName*> others;
};

/// Finds, from the names alone, the patterns that pair the most files into samples. There must be a
/// file, and `files` must outlive the result.
Pairing PairFiles(const std::vector<FileName>& files);

}  // namespace sureload
