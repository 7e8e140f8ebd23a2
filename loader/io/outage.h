#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "sureload/errors.h"
#include "sureload/fault.h"
#include "sureload/file_system.h"
#include "sureload/spec.h"

// Tells a failure of the storage as a whole, which stops the run, from one of a file.

namespace sureload {

/// Whether a file's fault is one that an outage would give too.
bool MayBeOutage(Reason reason);

/// Why `root` counts as gone, or "". It may block, and throws what the file system does.
std::string FindOutage(FileSystem& file_system, const std::string& root);
/// For paths that share no known root: the folder that holds both a failed file and a good one.
std::string SharedFolder(std::string_view failed, std::string_view good);
OutageError RootIsGone(const std::string& root, std::string_view cause, const std::string& path);

/// Throws OutageError if more reads hang than the retries of those in flight can explain.
void RequireFewHangs(int hanging, const Io& io, const std::string& path);

}  // namespace sureload
