#pragma once

#include <cstdint>
#include <span>

#include "os/open_files.h"
#include "sureload/fault.h"

// Tells when code touches certain pages of a mapped file. Those pages are made unreadable, and a
// handler of SIGSEGV notes each touch, opens the page and lets the code go on. Other pages cost
// nothing. The traps belong to the process. Call what changes them from one thread at a time.

namespace sureload {

/// The touches so far, and where the last one was.
struct Touches {
  std::uint64_t count = 0;
  /// As given to SetTraps.
  int tag = 0;
  std::uint64_t offset = 0;
};

/// Sets traps on the parts of the map that show `ranges` of its file. Returns false if the system
/// allows no more.
[[nodiscard]] bool SetTraps(const FileMap& map, std::span<const ByteRange> ranges, int tag);
/// Gives the pages of each map with traps the protection that they had. `inode_of` gives a tag's
/// file, since a map may have been removed, and its place taken by another.
void LiftTraps(const std::function<std::uint64_t(int tag)>& inode_of);

/// Touches are counted apart by whether one was expected: between these calls, which nest.
void BeginExpectingTouches();
void EndExpectingTouches();
Touches ExpectedTouches();
Touches StrayTouches();

}  // namespace sureload
