#pragma once

#include <functional>
#include <memory>
#include <string>

#include "loader/storage/http_client.h"
#include "sureload/spec.h"

namespace sureload {

/// Rides out a server that is busy or briefly down, which is no file's fault. While it is, fewer
/// requests go out at once. Thread-safe, and usable after fork().
class ThrottleBackoff {
 public:
  ThrottleBackoff(Io io, std::string root);
  ThrottleBackoff(const ThrottleBackoff&) = delete;
  ThrottleBackoff& operator=(const ThrottleBackoff&) = delete;
  ~ThrottleBackoff();

  /// Calls `send` until the server gives an answer about the request itself. `again` is true from
  /// the second call on. Throws OutageError once `io.patience` and `io.retries` are both spent. The
  /// errors of a server that has never answered are passed on, so that a wrong address fails soon.
  /// The error blames `path` alone only if `serves_another`, which is asked then, says yes.
  HttpReply Send(const std::string& path, const std::function<HttpReply(bool again)>& send,
                 const std::function<bool()>& serves_another = {});

 private:
  class Gate;

  Io io_;
  std::string root_;
  std::atomic<bool> has_answered_ = false;
  std::unique_ptr<PerProcess<Gate>> gate_;
};

}  // namespace sureload
