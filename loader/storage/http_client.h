#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "os/fork.h"

namespace sureload {

struct HttpRequest {
  std::string url;
  std::vector<std::string> headers;
  /// Asks only for the headers.
  bool head = false;
  /// The first byte that is wanted, and how many.
  std::optional<std::pair<std::uint64_t, std::uint64_t>> range;
  /// A longer body is left unread, and the reply marked as `cut`.
  std::uint64_t most_bytes = std::uint64_t{64} << 20;
  /// Asks caches on the way to go back to the server.
  bool past_caches = false;
  /// It may reach another of the servers behind one name.
  bool new_connection = false;
  /// A file of the authorities to trust, in place of the system's.
  std::string authorities;
};

struct HttpReply {
  int status = 0;
  std::string body;
  bool cut = false;
  /// Only the end of the connection has ended the body, so it may be short with no sign of that.
  bool open_ended = false;
  /// Where a redirect leads, as a whole URL.
  std::string location;
  /// By their names in lower case.
  std::map<std::string, std::string, std::less<>> headers;
  /// In seconds; 0 if the server did not say.
  double retry_after = 0;
  std::optional<std::chrono::system_clock::time_point> modified;

  [[nodiscard]] std::string Header(std::string_view name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? "" : found->second;
  }
};

/// Sends requests through libcurl, on connections that are kept alive. Thread-safe, and usable
/// after fork(). libcurl is loaded with the first client, as it brings some thirty other libraries.
class HttpClient {
 public:
  /// Throws OutageError if libcurl is not installed.
  explicit HttpClient(double timeout);
  HttpClient(const HttpClient&) = delete;
  HttpClient& operator=(const HttpClient&) = delete;
  ~HttpClient();

  /// It follows no redirect. Throws StorageError if no whole reply came, and OutageError if TLS
  /// could not be verified. No message holds a URL or a header.
  HttpReply Send(const HttpRequest& request);

 private:
  struct Pool;

  double timeout_;
  std::unique_ptr<PerProcess<Pool>> pool_;
};

/// Percent-encodes all but letters, digits, "-._~" and the characters in `keep`.
std::string PercentEncode(std::string_view text, std::string_view keep = "");

}  // namespace sureload
