#include "os/shared_memory.h"

#include <sys/mman.h>

#include <new>

namespace sureload {

SharedMemory::SharedMemory(std::size_t size, int descriptor)
    : data_(mmap(nullptr, size, PROT_READ | PROT_WRITE,
                 MAP_SHARED | MAP_NORESERVE | (descriptor < 0 ? MAP_ANONYMOUS : 0), descriptor, 0)),
      size_(size) {
  if (data_ == MAP_FAILED) throw std::bad_alloc();
}

SharedMemory::~SharedMemory() { munmap(data_, size_); }

}  // namespace sureload
