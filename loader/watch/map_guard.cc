#include "loader/watch/map_guard.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <mutex>

#include "os/fork.h"
#include "os/page_traps.h"
#include "sureload/errors.h"

namespace sureload {
namespace {

struct DamagedFile {
  std::string path;
  FileStatus status;
  std::uint64_t indexed_size;
  RangeSet damage;
  // How many guards want its traps in place.
  int armed = 0;
};

// The process's, under ForkLocks::hooks. It only grows, since a touch names its file by its place.
std::deque<DamagedFile>* damaged_files = nullptr;
// The samples' touches when the traps were last set. After a later one, a page is open.
std::atomic<std::uint64_t> touches_when_set = 0;

bool Shows(const FileMap& map, const DamagedFile& file) {
  const std::vector<ByteRange>& ranges = file.damage.ranges();
  const auto next = std::ranges::upper_bound(ranges, map.offset, {}, &ByteRange::end);
  if (next == ranges.end() || next->offset >= map.offset + map.length) return false;
  // A file that has been renamed or removed is told by its inode alone.
  const auto status = StatusOf(map.path);
  return !status || status->st_ino != map.inode || SameFile(*status, file.status);
}

// The maps are looked up anew each time, since we do not hear of all that come and go. Samples may
// be running meanwhile, so a trap that is still wanted stays in place.
void SetAllTraps() {
  if (damaged_files == nullptr) return;
  const std::deque<DamagedFile>& files = *damaged_files;
  std::multimap<std::uint64_t, int> armed;
  for (int tag = 0; tag < std::ssize(files); ++tag) {
    if (files[tag].armed > 0) armed.emplace(files[tag].status.st_ino, tag);
  }
  const auto tags_of = [&](const FileMap& map) {
    std::vector<int> tags;
    for (auto [each, end] = armed.equal_range(map.inode); each != end; ++each) {
      if (Shows(map, files[each->second])) tags.push_back(each->second);
    }
    return tags;
  };
  const std::uint64_t touches = ExpectedTouches().opened;
  const MapsHeld held;
  const std::vector<FileMap> maps = FileMaps();
  LiftTraps(maps, [&](const FileMap& piece) { return !tags_of(piece).empty(); });
  for (const FileMap& map : maps) {
    for (const int tag : tags_of(map)) {
      if (SetTraps(map, files[tag].damage.ranges(), tag)) continue;
      throw OutageError(fmt::format(
          "{} differs from the manifest in more places than its maps can be guarded at; restore it",
          files[tag].path));
    }
  }
  touches_when_set = touches;
}

Finding DescribeTouch(const Touches& touch) {
  const DamagedFile& file = damaged_files->at(touch.tag);
  const std::vector<ByteRange>& ranges = file.damage.ranges();
  const auto size = static_cast<std::uint64_t>(file.status.st_size);
  // A page may be larger than a block.
  const auto after = std::ranges::upper_bound(ranges, touch.offset, {}, &ByteRange::end);
  const ByteRange range = after == ranges.end() ? ranges.back() : *after;
  RangeSet touched;
  if (range.length < size) touched.Add(range);
  Finding finding{
      .path = file.path, .fault = DescribeDamage(touched, size, file.indexed_size), .reads = 2};
  finding.fault.partial = !touched.empty();
  return finding;
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): with no trap left to set, nothing throws.
MapGuard::~MapGuard() { ForgetDamage(); }

void MapGuard::CountArmed(int change) {
  for (const auto& [inode, tag] : tag_by_inode_) (*damaged_files)[tag].armed += change;
  if (!tag_by_inode_.empty()) SetAllTraps();
}

void MapGuard::SetDamage(const std::string& path, const FileStatus& status,
                         std::uint64_t indexed_size, const RangeSet& damage) {
  if (damage.empty() && !has_damage_) return;
  const std::scoped_lock lock(ForkLocks::Get().hooks);
  const int armed = depth_ > 0 ? 1 : 0;
  if (const auto known = tag_by_inode_.find(status.st_ino); known != tag_by_inode_.end()) {
    DamagedFile& before = (*damaged_files)[known->second];
    if (!damage.empty() && SameVersion(before.status, status)) return;
    before.armed -= armed;
    tag_by_inode_.erase(known);
  } else if (damage.empty()) {
    return;
  }
  if (!damage.empty()) {
    if (damaged_files == nullptr) damaged_files = new std::deque<DamagedFile>;
    tag_by_inode_[status.st_ino] = static_cast<int>(damaged_files->size());
    damaged_files->push_back({path, status, indexed_size, damage, armed});
  }
  has_damage_ = !tag_by_inode_.empty();
  if (armed > 0) SetAllTraps();
}

void MapGuard::ForgetDamage() {
  if (!has_damage_.exchange(false)) return;
  const std::scoped_lock lock(ForkLocks::Get().hooks);
  if (depth_ > 0) CountArmed(-1);
  tag_by_inode_.clear();
}

void MapGuard::Arm() {
  const std::scoped_lock lock(ForkLocks::Get().hooks);
  if (depth_++ > 0) return;
  strays_before_ = StrayTouches().count;
  CountArmed(1);
}

std::optional<Finding> MapGuard::Disarm() {
  const std::scoped_lock lock(ForkLocks::Get().hooks);
  if (--depth_ == 0) CountArmed(-1);
  const Touches strays = StrayTouches();
  if (std::exchange(strays_before_, strays.count) == strays.count || !has_damage_)
    return std::nullopt;
  return DescribeTouch(strays);
}

void MapGuard::Cover(const FileMap& map) {
  if (!has_damage_) return;
  const std::scoped_lock lock(ForkLocks::Get().hooks);
  const auto known = tag_by_inode_.find(map.inode);
  if (known == tag_by_inode_.end() || depth_ == 0) return;
  // The table of traps may be full of maps that have been removed.
  if (!SetTraps(map, (*damaged_files)[known->second].damage.ranges(), known->second)) SetAllTraps();
}

MapGuard::Mark MapGuard::Now() { return {touches_when_set, ExpectedTouches().count}; }

bool MapGuard::WasTouchedSince(const Mark& mark) { return ExpectedTouches().count != mark.closed; }

std::optional<MapGuard::Touch> MapGuard::TakeTouchSince(const Mark& mark) {
  if (!WasTouchedSince(mark)) return std::nullopt;
  const std::scoped_lock lock(ForkLocks::Get().hooks);
  const Touches touch = ExpectedTouches();
  SetAllTraps();
  return Touch{DescribeTouch(touch), touch.by_this_thread && touch.count > mark.all};
}

}  // namespace sureload
