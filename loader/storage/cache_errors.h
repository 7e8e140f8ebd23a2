#pragma once

#include <fmt/core.h>

#include <cerrno>
#include <string>
#include <system_error>

#include "sureload/errors.h"

namespace sureload {

/// What errno says, after a call that failed.
inline std::error_code LastError() { return {errno != 0 ? errno : EIO, std::generic_category()}; }

/// Throws OutageError if there is an error.
inline void RequireCacheWrite(const std::string& folder, std::error_code error) {
  if (!error) return;
  const bool full = error.value() == ENOSPC || error.value() == EDQUOT || error.value() == EFBIG;
  const bool foreign = error.value() == EPERM || error.value() == EACCES;
  throw OutageError(fmt::format("cannot write the cache {}: {}; {}move cache.path{}", folder,
                                error.message(), full ? "lower cache.bytes, or " : "",
                                foreign ? " to a folder of your own" : ""));
}

/// For a call that sets errno.
inline void RequireCacheWrite(const std::string& folder, bool succeeded) {
  if (!succeeded) RequireCacheWrite(folder, LastError());
}

}  // namespace sureload
