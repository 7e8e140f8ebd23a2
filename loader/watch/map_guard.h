#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "loader/io/range_set.h"
#include "os/open_files.h"
#include "sureload/record.h"

namespace sureload {

/// Finds out which samples touch the damaged blocks of mapped files, by setting page traps on them.
/// With no damage it does nothing. Thread-safe.
class MapGuard {
 public:
  MapGuard() = default;
  MapGuard(const MapGuard&) = delete;
  MapGuard& operator=(const MapGuard&) = delete;
  ~MapGuard();

  /// Says what is damaged of a file that had `indexed_size` bytes. That may be nothing.
  void SetDamage(const std::string& path, const FileStatus& status, std::uint64_t indexed_size,
                 const RangeSet& damage);
  [[nodiscard]] bool has_damage() const { return has_damage_; }
  void ForgetDamage();

  /// The traps are in place between these calls, which nest. Throws OutageError if they cannot be.
  void Arm();
  /// Gives a damaged block that code other than a sample has touched meanwhile.
  std::optional<Finding> Disarm();
  /// For a map that is made in between.
  void Cover(const FileMap& map);

  /// The touches so far, and those whose pages are closed again.
  struct Mark {
    std::uint64_t closed = 0;
    std::uint64_t all = 0;
  };
  /// What to give to the next two, from when a sample starts.
  static Mark Now();
  static bool WasTouchedSince(const Mark& mark);
  struct Touch {
    Finding finding;
    bool by_this_thread = false;
  };
  /// Gives a damaged block that a sample has touched, and sets its trap again. Samples that ran
  /// at the same time are given it too, since they found the page open.
  static std::optional<Touch> TakeTouchSince(const Mark& mark);

 private:
  void CountArmed(int change);

  // All under ForkLocks::hooks. The tags are places in the process's list of damaged files.
  std::map<std::uint64_t, int> tag_by_inode_;
  int depth_ = 0;
  std::uint64_t strays_before_ = 0;
  std::atomic<bool> has_damage_ = false;
};

}  // namespace sureload
