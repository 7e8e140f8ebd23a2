#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "sureload/file_system.h"

namespace sureload {

/// `size` bytes of `whole` from `offset` on, as a file of their own.
std::unique_ptr<File> PartOf(std::shared_ptr<File> whole, std::uint64_t offset, std::uint64_t size);

/// Reads until `out` is full or the file ends, and returns the count.
std::size_t ReadUpTo(File& file, std::uint64_t offset, std::span<std::byte> out);

}  // namespace sureload
