#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "loader/io/reader.h"
#include "tools/command/infer/pairing.h"

namespace sureload {

struct FieldDraft {
  std::string name;
  /// YAML and comments, to stand below the name.
  std::vector<std::string> lines;
};

/// Reads some of the family's files, and describes what most of them hold. A file of named
/// arrays gives a field for each. `alone` and `axes` are as for DraftImage.
std::vector<FieldDraft> DraftFields(const Family& family, bool alone, const std::string& axes,
                                    Reader& reader);

/// Any text as a YAML string.
std::string YamlText(std::string_view text);

}  // namespace sureload
