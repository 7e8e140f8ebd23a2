#pragma once

#include <optional>
#include <string_view>

#include "codecs/structure/probe.h"

namespace sureload {

struct Examination {
  /// The format is one that we know. Otherwise the lack of a fault means nothing.
  bool known = false;
  std::optional<Fault> fault;
};

/// Tells from its headers whether a file is whole, for the formats whose structure says so. It
/// decodes nothing, and reads little. `path` is used only for its ending. Thread-safe.
Examination ExamineStructure(Probe& file, std::string_view path);

/// Whether the name promises one of those formats.
bool NamesStructuredFile(std::string_view path);

}  // namespace sureload
