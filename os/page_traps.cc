#include "os/page_traps.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <ctime>
#include <vector>

// NOLINTBEGIN(performance-no-int-to-ptr): maps are known by their addresses.

namespace sureload {
namespace {

// The handler may run at any time, so all that it reads is atomic and never freed.
struct TrappedMap {
  std::atomic<std::uintptr_t> start;
  std::atomic<std::uintptr_t> end;
  std::atomic<std::uint64_t> offset;
  std::atomic<std::uint64_t> inode;
  std::atomic<int> protection;
  std::atomic<int> tag;

  // Whether `piece` is a part of this map, and not of one that has taken its place.
  [[nodiscard]] bool Holds(const FileMap& piece) const {
    return piece.inode == inode && piece.start >= start && piece.start + piece.length <= end &&
           piece.offset == offset + (piece.start - start);
  }
  void Set(const FileMap& map, int new_tag) {
    end = 0;
    start = map.start;
    offset = map.offset;
    inode = map.inode;
    protection = map.protection;
    tag = new_tag;
    end = map.start + map.length;
  }
  [[nodiscard]] FileMap map() const {
    return {.start = start,
            .length = end - start,
            .offset = offset,
            .protection = protection,
            .inode = inode};
  }
};

struct TouchCounter {
  std::atomic<std::uint64_t> count;
  std::atomic<std::uint64_t> opened;
  std::atomic<int> tag;
  std::atomic<std::uint64_t> offset;
  std::atomic<pthread_t> thread;

  [[nodiscard]] Touches Read() const {
    return {count, opened, tag, offset, pthread_equal(thread, pthread_self()) != 0};
  }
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
constexpr pthread_rwlock_t kUnlocked = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
pthread_rwlock_t unmapping = kUnlocked;

// A child has none of the threads that were within the handler or held the lock.
[[gnu::constructor]] void PrepareTrapsForForks() {
  pthread_atfork(nullptr, nullptr, [] {
    unmapping = kUnlocked;
    expected_touches.opened = expected_touches.count.load();
  });
}

std::uintptr_t PageSize() { return static_cast<std::uintptr_t>(getpagesize()); }

bool Protect(std::uintptr_t start, std::uintptr_t end, int protection) {
  start = start / PageSize() * PageSize();
  return mprotect(reinterpret_cast<void*>(start), end - start, protection) == 0;
}

// The latest one counts, since a map may lie where an earlier one did.
TrappedMap* TrappedMapAt(std::uintptr_t address) {
  for (std::size_t i = trapped_count; i > 0; --i) {
    TrappedMap& map = trapped_maps[i - 1];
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
    touches.thread = pthread_self();
    ++touches.count;
    const bool opened = Protect(address, address + 1, map->protection);
    ++touches.opened;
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
  FileMap pages = map;
  pages.length = (map.length + PageSize() - 1) / PageSize() * PageSize();
  TrappedMap* known = TrappedMapAt(map.start);
  if (known != nullptr && known->Holds(pages) && known->protection == map.protection) {
    known->tag = tag;
  } else {
    if (trapped_count == trapped_maps.size()) return false;
    trapped_maps[trapped_count].Set(pages, tag);
    ++trapped_count;
  }
  InstallHandler();
  return std::ranges::all_of(ranges, [&](const ByteRange& range) {
    return !shown(range) ||
           Protect(map.start + (std::max(range.offset, map.offset) - map.offset),
                   map.start + (std::min(range.end(), end) - map.offset), PROT_NONE);
  });
}

void LiftTraps(std::span<const FileMap> maps, const std::function<bool(const FileMap&)>& wanted) {
  std::vector<bool> in_use(trapped_count);
  for (const FileMap& piece : maps) {
    const TrappedMap* map = TrappedMapAt(piece.start);
    if (map == nullptr || piece.inode != map->inode) continue;
    in_use[map - trapped_maps.data()] = true;
    if (piece.protection != PROT_NONE) continue;
    if (wanted(piece)) {
      InstallHandler();
    } else {
      Protect(piece.start, piece.start + piece.length, map->protection);
    }
  }
  // The handler may be reading the table, so its entries are seldom moved.
  if (trapped_count < trapped_maps.size() / 2) {
    while (trapped_count > 0 && !in_use[trapped_count - 1]) --trapped_count;
    return;
  }
  std::size_t kept = 0;
  for (std::size_t i = 0; i < in_use.size(); ++i) {
    if (in_use[i] && kept != i) trapped_maps[kept].Set(trapped_maps[i].map(), trapped_maps[i].tag);
    kept += in_use[i] ? 1 : 0;
  }
  trapped_count = kept;
}

MapsHeld::MapsHeld() { pthread_rwlock_wrlock(&unmapping); }
MapsHeld::~MapsHeld() { pthread_rwlock_unlock(&unmapping); }

// An allocator may call this with a lock that the holder needs, so the wait has an end.
int Unmap(void* address, std::size_t size) {
  timespec deadline{};
  clock_gettime(CLOCK_REALTIME, &deadline);
  ++deadline.tv_sec;
  const bool locked = pthread_rwlock_timedrdlock(&unmapping, &deadline) == 0;
  const int result = munmap(address, size);
  if (locked) pthread_rwlock_unlock(&unmapping);
  return result;
}

void BeginExpectingTouches() { ++expecting; }
void EndExpectingTouches() { --expecting; }
Touches ExpectedTouches() { return expected_touches.Read(); }
Touches StrayTouches() { return stray_touches.Read(); }

}  // namespace sureload

// NOLINTEND(performance-no-int-to-ptr)
