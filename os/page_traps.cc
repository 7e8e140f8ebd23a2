#include "os/page_traps.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>

// NOLINTBEGIN(performance-no-int-to-ptr): maps are known by their addresses.

namespace sureload {
namespace {

// The handler may run at any time, so all that it reads is atomic and never freed.
struct TrappedMap {
  std::atomic<std::uintptr_t> start;
  std::atomic<std::uintptr_t> end;
  std::atomic<std::uint64_t> offset;
  std::atomic<int> protection;
  std::atomic<int> tag;
};

struct TouchCounter {
  std::atomic<std::uint64_t> count;
  std::atomic<int> tag;
  std::atomic<std::uint64_t> offset;

  [[nodiscard]] Touches Read() const { return {count, tag, offset}; }
};

std::array<TrappedMap, 8192> trapped_maps;
std::atomic<std::size_t> trapped_count = 0;
TouchCounter expected_touches;
TouchCounter stray_touches;
std::atomic<int> expecting = 0;
struct sigaction earlier_handler;
std::atomic<bool> handed_on = false;
std::atomic<std::uintptr_t> last_address = 0;
std::atomic<int> repeats = 0;

std::uintptr_t PageSize() { return static_cast<std::uintptr_t>(getpagesize()); }

bool Protect(std::uintptr_t start, std::uintptr_t end, int protection) {
  start = start / PageSize() * PageSize();
  return mprotect(reinterpret_cast<void*>(start), end - start, protection) == 0;
}

// The latest one counts, since a map may lie where an earlier one did.
const TrappedMap* TrappedMapAt(std::uintptr_t address) {
  for (std::size_t i = trapped_count; i > 0; --i) {
    const TrappedMap& map = trapped_maps[i - 1];
    if (address >= map.start && address < map.end) return &map;
  }
  return nullptr;
}

void OnSegmentationFault(int signal, siginfo_t* info, void* /*context*/) {
  // A store into a map that is only for reading faults again once its page is open.
  constexpr int kMostRepeats = 1000;
  const int error = errno;
  const auto address = reinterpret_cast<std::uintptr_t>(info->si_addr);
  const TrappedMap* map = info->si_code == SEGV_ACCERR ? TrappedMapAt(address) : nullptr;
  if (last_address.exchange(address) != address) repeats = 0;
  if (map != nullptr && ++repeats < kMostRepeats) {
    TouchCounter& touches = expecting > 0 ? expected_touches : stray_touches;
    touches.tag = map->tag.load();
    touches.offset = map->offset + (address - map->start);
    ++touches.count;
    const bool opened = Protect(address, address + 1, map->protection);
    errno = error;
    if (opened) return;
  }
  // The fault comes again, for the handler before ours. That one may hand it back.
  const struct sigaction standard{};
  sigaction(signal, handed_on.exchange(true) ? &standard : &earlier_handler, nullptr);
  if (info->si_code <= 0) raise(signal);
}

bool HandlerIsInstalled() {
  struct sigaction now{};
  return sigaction(SIGSEGV, nullptr, &now) == 0 && now.sa_sigaction == OnSegmentationFault;
}

// torch's workers and Python's faulthandler put handlers of their own in its place.
void InstallHandler() {
  repeats = 0;
  if (HandlerIsInstalled()) return;
  struct sigaction ours{};
  ours.sa_sigaction = OnSegmentationFault;
  ours.sa_flags = SA_SIGINFO | SA_ONSTACK;
  handed_on = false;
  sigaction(SIGSEGV, &ours, &earlier_handler);
}

}  // namespace

bool SetTraps(const FileMap& map, std::span<const ByteRange> ranges, int tag) {
  const std::uint64_t end = map.offset + map.length;
  const auto shown = [&](const ByteRange& range) {
    return range.offset < end && range.end() > map.offset;
  };
  if (map.protection == PROT_NONE || std::ranges::none_of(ranges, shown)) return true;
  if (trapped_count == trapped_maps.size()) return false;
  InstallHandler();
  TrappedMap& trapped = trapped_maps[trapped_count];
  trapped.start = map.start;
  trapped.end = (map.start + map.length + PageSize() - 1) / PageSize() * PageSize();
  trapped.offset = map.offset;
  trapped.protection = map.protection;
  trapped.tag = tag;
  ++trapped_count;
  return std::ranges::all_of(ranges, [&](const ByteRange& range) {
    return !shown(range) ||
           Protect(map.start + (std::max(range.offset, map.offset) - map.offset),
                   map.start + (std::min(range.end(), end) - map.offset), PROT_NONE);
  });
}

void LiftTraps(const std::function<std::uint64_t(int tag)>& inode_of) {
  if (trapped_count == 0) return;
  for (const FileMap& now : FileMaps()) {
    const TrappedMap* map = now.protection == PROT_NONE ? TrappedMapAt(now.start) : nullptr;
    if (map != nullptr && now.inode == inode_of(map->tag))
      Protect(now.start, now.start + now.length, map->protection);
  }
  trapped_count = 0;
}

void BeginExpectingTouches() { ++expecting; }
void EndExpectingTouches() { --expecting; }
Touches ExpectedTouches() { return expected_touches.Read(); }
Touches StrayTouches() { return stray_touches.Read(); }

}  // namespace sureload

// NOLINTEND(performance-no-int-to-ptr)
