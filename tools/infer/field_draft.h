#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "loader/io/reader.h"
#include "tools/infer/pairing.h"

namespace sureload {

struct FieldDraft {
  std::string name;
  /// YAML and comments, to stand below the name.
  std::vector<std::string> lines;
};

/// Reads some of the family's files, and describes what most of them hold. An npz file gives a
/// field for each of its arrays. `alone` says that the samples have no other files.
std::vector<FieldDraft> DraftFields(const Family& family, bool alone, Reader& reader);

/// Any text as a YAML string.
std::string YamlText(std::string_view text);

}  // namespace sureload
