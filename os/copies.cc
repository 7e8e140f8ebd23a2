#include "os/copies.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>

namespace sureload {
namespace {

constexpr std::size_t kMostHeld = 32;
constexpr std::uint64_t kMostBytesHeld = 256 << 20;

// Each descriptor that is handed out locks one byte far past the end. The lock lasts as long as the
// descriptor, its duplicates and its mappings do.
struct flock Marker(std::int16_t type) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = std::int64_t{1} << 62, .l_len = 1};
}

}  // namespace

int Copy::Open(int flags) const {
  const std::string link = "/proc/self/fd/" + std::to_string(descriptor_.get());
  const int descriptor = open(link.c_str(), O_RDONLY | (flags & (O_CLOEXEC | O_NONBLOCK)));
  struct flock marker = Marker(F_RDLCK);
  if (descriptor < 0 || fcntl(descriptor, F_OFD_SETLK, &marker) == 0) return descriptor;
  close(descriptor);
  return -1;
}

bool Copy::InUse() const {
  struct flock marker = Marker(F_WRLCK);
  return fcntl(descriptor_.get(), F_OFD_GETLK, &marker) == 0 && marker.l_type != F_UNLCK;
}

std::shared_ptr<Copy> Copies::Make(const std::string& path, std::span<const std::byte> bytes,
                                   const struct stat& original) {
  constexpr std::size_t kLongestName = 249;
  {
    const std::scoped_lock lock(mutex_);
    Prune(3);
    if (held_.size() >= kMostHeld || bytes_ + bytes.size() > kMostBytesHeld) return nullptr;
  }
  const std::string name = ("sureload:" + path).substr(0, kLongestName);
  Descriptor file(memfd_create(name.c_str(), MFD_CLOEXEC | MFD_ALLOW_SEALING));
  const std::array times = {original.st_atim, original.st_mtim};
  struct stat status{};
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (!file.valid() || !file.Write(text) || futimens(file.get(), times.data()) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW) != 0 ||
      fstat(file.get(), &status) != 0)
    return nullptr;
  const std::scoped_lock lock(mutex_);
  bytes_ += bytes.size();
  return held_.emplace_back(std::make_shared<Copy>(std::move(file), status));
}

// Those that are still in use go to the front, so that each gets its turn.
void Copies::Prune(std::size_t most) {
  for (std::size_t left = std::min(most, held_.size()); left > 0; --left) {
    std::shared_ptr<Copy> copy = std::move(held_.back());
    held_.pop_back();
    if (copy.use_count() > 1 || copy->InUse()) {
      held_.push_front(std::move(copy));
    } else {
      bytes_ -= copy->status().st_size;
    }
  }
}

}  // namespace sureload
