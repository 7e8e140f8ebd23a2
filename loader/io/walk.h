#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "sureload/file_system.h"
#include "sureload/spec.h"

namespace sureload {

/// Whether a file or folder of this name is never data.
inline bool IsHidden(std::string_view name) {
  return name.starts_with('.') || name == "__MACOSX" || name == "lost+found";
}

/// Calls `visit` with each file below `folder`, in bytewise order of the paths. Paths start with
/// `folder`, which is relative to `root`. `enter` is asked about each folder, as "a/b/". Hidden
/// files and __MACOSX are left out, and links are followed unless they loop. A `folder` that does
/// not exist is empty. Throws OutageError if a listing still fails after `io.retries`, or hangs.
void Walk(const std::shared_ptr<FileSystem>& file_system, const std::string& root,
          const std::string& folder, const Io& io,
          const std::function<bool(std::string_view)>& enter,
          const std::function<void(std::string_view)>& visit);

}  // namespace sureload
