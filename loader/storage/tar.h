#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "sureload/fault.h"
#include "sureload/file_system.h"

namespace sureload {

inline constexpr std::uint64_t kTarHeaderSize = 512;

struct TarMember {
  std::string name;
  /// Where its bytes start.
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  /// The checksum of the block before those, which is its header.
  std::uint64_t header_hash = 0;
};

struct TarContents {
  /// Files, and links to files of the same archive. One that the archive ends in is among them.
  std::vector<TarMember> members;
  /// Each with the offset where it begins. One that concerns a single name has that in `found`.
  std::vector<std::pair<std::uint64_t, Fault>> faults;
};

/// Reads the headers of a ustar, GNU or pax archive. After damage it goes on at the next good one.
/// Each counts as progress. Throws what `file` does, but for a StorageError with a reason.
TarContents ScanTar(File& file);

}  // namespace sureload
