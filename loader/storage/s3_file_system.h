#pragma once

#include <atomic>
#include <list>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "loader/storage/aws_settings.h"
#include "loader/storage/http_file_system.h"

namespace sureload {

/// Objects below s3://BUCKET/PREFIX, with "/" taken to part folders.
class S3FileSystem : public HttpFileSystem {
 public:
  /// Throws SpecError for settings that make no sense.
  explicit S3FileSystem(const Spec& spec);

  std::vector<DirectoryEntry> List(const std::string& directory) override;
  [[nodiscard]] const std::string& endpoint() const { return settings_.load()->endpoint; }

 private:
  HttpReply Send(const std::string& path, HttpRequest request) override;
  bool ProbeRoot(bool has_lost_a_file) override;

  [[nodiscard]] std::string KeyOf(std::string_view path) const;
  /// `target` is the encoded key, or a query.
  HttpReply SendSigned(const std::string& target, HttpRequest request);
  HttpReply ListPage(const std::string& directory, const std::string& token, int most);
  void RequireLogin(const HttpReply& reply, const std::string& path);

  std::string bucket_;
  std::string prefix_;
  Io io_;
  // All that were ever in use stay, so that readers need no lock, which a fork could leave held.
  std::list<AwsSettings> known_;
  std::atomic<const AwsSettings*> settings_;
  std::mutex renewing_;
};

}  // namespace sureload
