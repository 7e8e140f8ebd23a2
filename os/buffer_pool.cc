#include "os/buffer_pool.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <limits>
#include <map>
#include <mutex>
#include <new>
#include <vector>

#include "os/fork.h"

namespace sureload {
namespace {

constexpr std::size_t kAlignment = 64;
constexpr std::size_t kHugePage = std::size_t{2} << 20;
constexpr std::size_t kSmallestPooled = std::size_t{32} << 10;
constexpr std::size_t kMostIdle = std::size_t{2} << 30;
constexpr std::size_t kLeastIdle = std::size_t{64} << 20;

std::byte* AllocateAligned(std::size_t size) {
  const bool huge = size >= 2 * kHugePage;
  void* memory = nullptr;
  if (posix_memalign(&memory, huge ? kHugePage : kAlignment, size) != 0) throw std::bad_alloc();
  if (huge) madvise(memory, size, MADV_HUGEPAGE);
  return static_cast<std::byte*>(memory);
}

class Pool {
 public:
  // Never destroyed: batches and abandoned reads may release buffers while the process exits.
  static Pool& Get() {
    static constinit std::atomic<Pool*> pool = nullptr;
    if (Pool* made = pool) return *made;
    const std::scoped_lock lock(ForkLocks::Get().buffers);
    if (pool == nullptr) pool = new Pool;
    return *pool;
  }

  std::byte* Take(std::size_t capacity) {
    {
      const std::scoped_lock lock(mutex_);
      used_bytes_ += capacity;
      peak_bytes_ = std::max(peak_bytes_, used_bytes_);
      std::vector<std::byte*>& idle = idle_[capacity];
      if (!idle.empty()) {
        // The last one in is the likeliest to be in the CPU's cache.
        std::byte* buffer = idle.back();
        idle.pop_back();
        stats_.idle_bytes -= capacity;
        return buffer;
      }
      ++stats_.allocations;
    }
    try {
      return AllocateAligned(capacity);
    } catch (const std::bad_alloc&) {
      // Under a cap on memory, idle buffers of other sizes may be all that is in the way.
      Trim();
      return AllocateAligned(capacity);
    }
  }

  void Return(std::byte* buffer, std::size_t capacity) {
    {
      const std::scoped_lock lock(mutex_);
      used_bytes_ -= capacity;
      if (stats_.idle_bytes + capacity <= std::clamp(2 * peak_bytes_, kLeastIdle, kMostIdle)) {
        idle_[capacity].push_back(buffer);
        stats_.idle_bytes += capacity;
        return;
      }
    }
    std::free(buffer);
  }

  void Trim() {
    const std::scoped_lock lock(mutex_);
    for (const auto& [capacity, idle] : idle_) {
      for (std::byte* buffer : idle) std::free(buffer);
    }
    idle_.clear();
    stats_.idle_bytes = 0;
    peak_bytes_ = used_bytes_;
  }

  BufferPoolStats stats() {
    const std::scoped_lock lock(mutex_);
    return stats_;
  }

 private:
  std::mutex& mutex_ = ForkLocks::Get().buffers;
  std::map<std::size_t, std::vector<std::byte*>> idle_;
  std::size_t used_bytes_ = 0;
  std::size_t peak_bytes_ = 0;
  BufferPoolStats stats_;
};

}  // namespace

std::shared_ptr<std::byte> AllocateBuffer(std::size_t size) {
  if (size > std::numeric_limits<std::size_t>::max() / 4) throw std::bad_alloc();
  size += kBufferSlack;
  if (size < kSmallestPooled) {
    return {AllocateAligned(size), [](std::byte* buffer) { std::free(buffer); }};
  }
  // Four size classes to each power of two waste at most a quarter.
  const std::size_t step = std::bit_floor(size) / 4;
  const std::size_t capacity = (size + step - 1) / step * step;
  return {Pool::Get().Take(capacity),
          [capacity](std::byte* buffer) { Pool::Get().Return(buffer, capacity); }};
}

void TrimBufferPool() { Pool::Get().Trim(); }

BufferPoolStats GetBufferPoolStats() { return Pool::Get().stats(); }

}  // namespace sureload
