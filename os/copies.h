#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "os/descriptor.h"

namespace sureload {

/// A file's verified bytes as a sealed file in memory, which a library takes for the real one.
class Copy {
 public:
  /// What Linux shows a copy's descriptor as, before the file's path.
  static constexpr std::string_view kLinkPrefix = "/memfd:sureload:";

  Copy(Descriptor descriptor, const struct stat& status)
      : descriptor_(std::move(descriptor)), status_(status) {}

  /// A new read-only descriptor with a position of its own, or -1.
  [[nodiscard]] int Open(int flags) const;
  /// Whether anything still has it open or mapped.
  [[nodiscard]] bool InUse() const;
  [[nodiscard]] const struct stat& status() const { return status_; }

 private:
  Descriptor descriptor_;
  struct stat status_;
};

/// Makes copies, and bounds the memory of those that a dataset holds on to. Thread-safe.
class Copies {
 public:
  /// Null if too many are held, or the system gives none. `original` is the file's status.
  std::shared_ptr<Copy> Make(const std::string& path, std::span<const std::byte> bytes,
                             const struct stat& original);

 private:
  void Prune(std::size_t most);

  std::mutex mutex_;
  std::deque<std::shared_ptr<Copy>> held_;
  std::uint64_t bytes_ = 0;
};

}  // namespace sureload
