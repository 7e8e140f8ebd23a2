#pragma once

#include <optional>
#include <string_view>

#include "codecs/probe.h"

namespace sureload {

/// A fault if the file holds what a failed download leaves, where its name promises something else:
/// nothing, zeros, or a server's page. A Git LFS pointer is one under any name. A name does not
/// always keep its promise, so no other content is a fault. Thread-safe.
std::optional<Fault> FindFailedDownload(Probe& file, std::string_view path);

}  // namespace sureload
