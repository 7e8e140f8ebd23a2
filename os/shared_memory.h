#pragma once

#include <cstddef>

namespace sureload {

/// Writable memory that other processes may see too. Only the pages that are used take up room.
class SharedMemory {
 public:
  /// Maps the file `descriptor`; with -1, zeros that only forks share. Throws std::bad_alloc.
  explicit SharedMemory(std::size_t size, int descriptor = -1);
  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;
  ~SharedMemory();

  [[nodiscard]] void* data() const { return data_; }

 private:
  void* data_;
  std::size_t size_;
};

}  // namespace sureload
