#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "loader/storage/http_client.h"
#include "sureload/file_system.h"
#include "sureload/spec.h"

namespace sureload {

/// Files below a URL, read by range requests. It cannot list.
class HttpFileSystem : public FileSystem {
 public:
  explicit HttpFileSystem(const Spec& spec);

  std::unique_ptr<File> Open(const std::string& path, Cache cache) override;
  std::unique_ptr<File> OpenPart(const std::string& path, std::uint64_t offset, std::uint64_t size,
                                 Cache cache) override;
  std::vector<DirectoryEntry> List(const std::string& directory) override;
  bool HasEntries(const std::string& root) override;

 protected:
  /// Completes the request for `path` and sends it. Throws OutageError if the login is refused.
  virtual HttpReply Send(const std::string& path, HttpRequest request);
  /// Whether the root is there, asked of the server.
  virtual bool ProbeRoot(bool has_lost_a_file);

  /// `path` from the root, with no slash before it.
  [[nodiscard]] std::string_view Relative(std::string_view path) const;
  /// Throws the error that the reply's status stands for, unless that is a success.
  static void RequireSuccess(const HttpReply& reply);

  const std::string root;
  HttpClient client;

 private:
  class Remote;

  std::uint64_t largest_file_;
  // Asking for a file that was there is the surest way to tell an outage from a missing file.
  std::mutex mutex_;
  std::string last_good_;
};

}  // namespace sureload
