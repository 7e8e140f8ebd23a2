#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "loader/storage/http_client.h"

namespace sureload {

/// The scheme, host and port, in lower case.
std::string OriginOf(const std::string& url);

/// Where a redirect from `url` leads. Throws OutageError if it must not be followed, as after too
/// many `hops` from `first`.
const std::string& TargetOf(const HttpReply& redirect, const std::string& first,
                            const std::string& url, int hops);

/// Follows redirects, and remembers where they led. Thread-safe, and usable after fork().
class Redirects {
 public:
  /// `login` is a header that goes only to the scheme, host and port of `root`. It may be empty.
  Redirects(const std::string& root, std::string login);
  Redirects(const Redirects&) = delete;
  Redirects& operator=(const Redirects&) = delete;
  ~Redirects();

  /// Throws as HttpClient does, and OutageError for a redirect that must not be followed.
  HttpReply Send(HttpClient& client, const HttpRequest& request);

 private:
  class Memory;

  HttpReply SendTo(HttpClient& client, HttpRequest request, const std::string& url) const;

  std::string origin_;
  std::string login_;
  std::unique_ptr<PerProcess<Memory>> memory_;
};

}  // namespace sureload
