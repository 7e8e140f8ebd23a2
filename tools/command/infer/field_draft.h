#pragma once

#include <optional>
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
  /// What it seems to hold.
  std::optional<Role> role;
  /// Of a picture, the usual ratio of its width to its height.
  double aspect = 0;
};

/// Reads some of the family's files, and describes what most of them hold. A file of named
/// arrays gives a field for each. `alone` and `axes` are as for DraftImage.
std::vector<FieldDraft> DraftFields(const Family& family, bool alone, const std::string& axes,
                                    Reader& reader);

/// Any text as a YAML string.
std::string YamlText(std::string_view text);

}  // namespace sureload
