#pragma once

#include <string_view>

#include "codecs/codec.h"

namespace sureload {

/// Tells from its headers whether a file is whole, for the formats whose structure says so. It
/// also knows a failed download. It decodes nothing, and reads little. `path` is used only for its
/// ending. Thread-safe.
Examination ExamineStructure(Probe& file, std::string_view path);

/// What one codec's `probe` finds wrong with a file that has its signature.
std::optional<Fault> FindBrokenStructure(const FileCodec& codec, Bytes file);

/// Whether the name promises one of those formats.
bool NamesStructuredFile(std::string_view path);

}  // namespace sureload
