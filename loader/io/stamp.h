#pragma once

#include <chrono>
#include <cstdint>

#include "sureload/file_system.h"

namespace sureload {

/// A number that is the same for as long as a file is, also in later runs. It is 0 if the storage
/// says too little for that, or if the file is so new that a write might not change its time.
std::uint64_t StampOf(const FileVersion& file);

/// Whether another write could still leave a file with this time.
bool MayKeepItsTime(std::chrono::system_clock::time_point modified);

}  // namespace sureload
