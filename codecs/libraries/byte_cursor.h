#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdio>

#include "codecs/options.h"

namespace sureload {

/// A file in memory, for libraries that read through callbacks.
struct ByteCursor {
  Bytes bytes;
  std::uint64_t at = 0;

  std::int64_t Read(void* to, std::uint64_t size) {
    const Bytes rest = bytes.subspan(std::min<std::uint64_t>(at, bytes.size()));
    size = std::min<std::uint64_t>(size, rest.size());
    std::copy_n(rest.begin(), size, static_cast<std::byte*>(to));
    at += size;
    return static_cast<std::int64_t>(size);
  }
  /// As lseek.
  std::uint64_t Seek(std::uint64_t offset, int whence) {
    return at = offset + (whence == SEEK_SET ? 0 : (whence == SEEK_CUR ? at : bytes.size()));
  }
};

}  // namespace sureload
