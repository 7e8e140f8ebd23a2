#pragma once

#include <cstdint>
#include <string>

namespace sureload {

enum class Output : std::uint8_t { kReport, kPreview, kBatch, kBlocks, kSeekTables };

/// Throws SpecError if writing to `path` would destroy a file that is no earlier output of that
/// kind. An empty file, as from mktemp, may be replaced. `path` may be empty.
void RefuseToOverwrite(const std::string& path, Output kind);

}  // namespace sureload
