#pragma once

#include <functional>
#include <memory>

#include "codecs/compression.h"
#include "sureload/file_system.h"

namespace sureload {

/// The contents of a gzip or zstd file, undone as they are read. Reading on, or a little way back,
/// is cheap; going further back starts it again, and Size runs to the end. Damage is thrown as a
/// StorageError with a reason. Unlike other files, threads may share it.
std::shared_ptr<File> Inflating(Compression kind, std::function<std::unique_ptr<File>()> open);

}  // namespace sureload
