#pragma once

#include <string>
#include <vector>

#include "os/atomic_file.h"
#include "tools/command/report/conclusions.h"

namespace sureload {

/// Writes and commits one page that needs nothing else. `sections` are shown above its table.
void WriteHtml(const Summary& summary, const std::string& title,
               const std::vector<Section>& sections, AtomicFile& file);

}  // namespace sureload
