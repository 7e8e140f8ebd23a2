#pragma once

#include <atomic>
#include <chrono>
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
  /// Throws SpecError for settings that make no sense, and what `source` does.
  S3FileSystem(const Spec& spec, AwsSource source);

  std::vector<DirectoryEntry> List(const std::string& directory) override;
  [[nodiscard]] bool may_be_mirrored() const override { return false; }
  [[nodiscard]] const std::string& endpoint() const { return settings_.load()->endpoint; }

 private:
  using Clock = std::chrono::steady_clock;

  HttpReply SendOnce(const std::string& path, HttpRequest request) override;
  bool ProbeRoot(bool has_lost_a_file) override;
  [[nodiscard]] std::string DescribeRefusal(const std::string& path) const override;

  [[nodiscard]] std::string KeyOf(std::string_view path) const;
  HttpReply SendTo(const std::string& url, HttpRequest request, const AwsSettings& settings);
  HttpReply Resolve(HttpReply reply, const std::string& first, const HttpRequest& request,
                    const AwsSettings& settings);
  /// `target` is the encoded key, or a query.
  HttpReply SendSigned(const std::string& target, const HttpRequest& request);
  /// Asks the source again, unless another thread has since `used` was taken. Returns whether the
  /// settings are other ones now.
  bool Renew(const AwsSettings& used, const std::string& region, bool refused);
  void RefreshIfDue();
  HttpReply ListPage(const std::string& directory, const std::string& token, int most);
  void RequireLogin(const HttpReply& reply, const std::string& path) const;
  [[nodiscard]] std::string Refusal(const std::string& path, const HttpReply& reply,
                                    const std::string& code) const;

  std::string bucket_;
  std::string prefix_;
  Io io_;
  AwsSource source_;
  // All that were ever in use stay, so that readers need no lock, which a fork could leave held.
  std::list<AwsSettings> known_;
  std::atomic<const AwsSettings*> settings_;
  // Those under which the bucket has confirmed its region.
  std::atomic<const AwsSettings*> stays_in_region_ = nullptr;
  std::atomic<Clock::time_point> asked_at_ = Clock::now();
  std::atomic<Clock::time_point> doubted_at_ = Clock::time_point::min();
  PerProcess<std::mutex> renewing_;
};

}  // namespace sureload
