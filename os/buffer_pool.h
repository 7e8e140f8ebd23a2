#pragma once

#include <cstddef>
#include <memory>

namespace sureload {

/// Memory for arrays, aligned to 64 bytes and followed by kBufferSlack more that vector code may
/// read or overwrite. A large buffer returns to a process-wide pool when its last owner lets go,
/// because fresh pages cost more to fault in than a file costs to read. Safe across threads and
/// fork().
std::shared_ptr<std::byte> AllocateBuffer(std::size_t size);

inline constexpr std::size_t kBufferSlack = 64;

/// Frees the pool's idle buffers.
void TrimBufferPool();

struct BufferPoolStats {
  /// Large buffers that had to come from the system, so far.
  std::size_t allocations = 0;
  std::size_t idle_bytes = 0;
};
BufferPoolStats GetBufferPoolStats();

}  // namespace sureload
