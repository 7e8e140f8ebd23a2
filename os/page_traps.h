#pragma once

#include <cstdint>
#include <functional>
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
  /// Those whose page has been opened already.
  std::uint64_t opened = 0;
  /// As given to SetTraps.
  int tag = 0;
  std::uint64_t offset = 0;
  bool by_this_thread = false;
};

/// Sets traps on the parts of the map that show `ranges` of its file. Returns false if the system
/// allows no more.
[[nodiscard]] bool SetTraps(const FileMap& map, std::span<const ByteRange> ranges, int tag);
/// Gives pages with traps the protection that they had, unless they are `wanted`. `maps` are all
/// that the process has.
void LiftTraps(std::span<const FileMap> maps, const std::function<bool(const FileMap&)>& wanted);

/// While it lasts, Unmap waits, so that a map that has been looked up is not replaced by another.
class MapsHeld {
 public:
  MapsHeld();
  MapsHeld(const MapsHeld&) = delete;
  MapsHeld& operator=(const MapsHeld&) = delete;
  ~MapsHeld();
};
/// As munmap.
int Unmap(void* address, std::size_t size);

/// Touches are counted apart by whether one was expected: between these calls, which nest.
void BeginExpectingTouches();
void EndExpectingTouches();
Touches ExpectedTouches();
Touches StrayTouches();

}  // namespace sureload
