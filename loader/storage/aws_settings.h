#pragma once

#include <string>

namespace sureload {

/// How to reach and log in to S3. Never put one in a message.
struct AwsSettings {
  /// Empty for requests that are not signed.
  std::string key;
  std::string secret;
  std::string token;
  std::string region;
  /// Empty for Amazon's own.
  std::string endpoint;
  std::string authorities;

  /// From the AWS_* variables, and else from the profile in the credentials and config files.
  /// It asks no metadata service and runs no program. Throws SpecError.
  static AwsSettings Find();

  bool operator==(const AwsSettings&) const = default;
};

}  // namespace sureload
