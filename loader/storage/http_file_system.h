#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "loader/storage/http_client.h"
#include "loader/storage/redirects.h"
#include "loader/storage/remote_file.h"
#include "loader/storage/throttle_backoff.h"
#include "sureload/file_system.h"
#include "sureload/spec.h"

namespace sureload {

/// Files below a URL, read by range requests. It cannot list. A file that is forbidden counts as
/// absent, and HasEntries throws OutageError if the others are forbidden too.
class HttpFileSystem : public FileSystem {
 public:
  /// Throws SpecError if the variable for the token is not set.
  explicit HttpFileSystem(const Spec& spec);

  std::unique_ptr<File> Open(const std::string& path, Cache cache) override;
  std::unique_ptr<File> OpenPart(const std::string& path, std::uint64_t offset, std::uint64_t size,
                                 Cache cache) override;
  FileVersion PresentVersion(const std::string& path) override;
  std::vector<DirectoryEntry> List(const std::string& directory) override;
  bool HasEntries(const std::string& root) override;

  /// Files that should be there, to ask for before any has been read. Call it before other threads
  /// use the file system.
  void Expect(std::vector<std::string> paths) { expected_ = std::move(paths); }
  [[nodiscard]] virtual bool may_be_mirrored() const { return true; }

 protected:
  /// Completes the request for `path` and sends it once. Throws OutageError if the login is
  /// refused.
  virtual HttpReply SendOnce(const std::string& path, HttpRequest request);
  /// Whether the root is there, asked of the server.
  virtual bool ProbeRoot(bool has_lost_a_file);
  /// For a 403 that all files get.
  [[nodiscard]] virtual std::string DescribeRefusal(const std::string& path) const;

  /// `path` from the root, with no slash before it.
  [[nodiscard]] std::string_view Relative(std::string_view path) const;
  /// Throws the error that the reply's status stands for, unless that is a success.
  static void RequireSuccess(const HttpReply& reply);

  const std::string root;
  HttpClient client;
  ThrottleBackoff throttle;

 private:
  /// Sends the request once, and forbids the server to compress its answer.
  HttpReply AskForStoredBytes(const std::string& path, HttpRequest request, bool past_caches);
  /// The same, again and again while the server throttles.
  HttpReply Send(const std::string& path, const HttpRequest& request);
  std::unique_ptr<File> OpenRemote(RemotePlace place);
  std::string LastGoodPath();
  /// Asks once for a file other than `path` that was served before.
  bool ServesAnother(const std::string& path);

  Limits limits_;
  Redirects redirects_;
  std::vector<std::string> expected_;
  std::atomic<bool> has_refused_ = false;
  // Asking for a file that was there is the surest way to tell an outage from a missing file.
  struct LastGood {
    std::mutex mutex;
    std::string path;
  };
  PerProcess<LastGood> last_good_;
};

}  // namespace sureload
