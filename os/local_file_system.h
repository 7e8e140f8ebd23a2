#pragma once

#include <cerrno>
#include <memory>
#include <system_error>

#include "sureload/file_system.h"

namespace sureload {

/// A read may have given half of one version of a file and half of the next.
class WrittenMeanwhile : public std::system_error {
 public:
  WrittenMeanwhile()
      : std::system_error(EAGAIN, std::generic_category(), "it was written to meanwhile") {}
};

/// As LocalFileSystem, for files that other code of this process uses too. It closes them with
/// CloseSparingLocks.
std::shared_ptr<FileSystem> LockSparingFileSystem();

}  // namespace sureload
