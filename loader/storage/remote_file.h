#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "loader/storage/http_client.h"
#include "sureload/file_system.h"
#include "sureload/spec.h"

namespace sureload {

struct RemotePlace {
  std::string path;
  Cache cache = Cache::kUse;
  /// The offset and the size of all that will be read; unset for the whole file.
  std::optional<std::pair<std::uint64_t, std::uint64_t>> part;
  Limits limits;
  /// Requests may reach several servers, each with an ETag of its own for the same bytes.
  bool may_be_mirrored = false;
  /// Only its version and its time will be asked for.
  bool only_version = false;
};

/// A file that is read by range requests. `send` completes one and sends it, and throws unless the
/// status is 200, 206, 412 or 416. Its version is its size, a space, and its ETag.
std::unique_ptr<File> OpenRemoteFile(RemotePlace place, std::function<HttpReply(HttpRequest)> send);

}  // namespace sureload
