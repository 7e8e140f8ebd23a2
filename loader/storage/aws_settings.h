#pragma once

#include <functional>
#include <string>

namespace sureload {

/// How to reach and log in to one bucket. Never put one in a message.
struct AwsSettings {
  /// Empty for requests that are not signed.
  std::string key;
  std::string secret;
  std::string token;
  std::string region;
  /// Empty for Amazon's own.
  std::string endpoint;
  /// What a key follows, after a slash.
  std::string bucket_url;
  std::string authorities;

  bool operator==(const AwsSettings&) const = default;
};

struct AwsQuestion {
  std::string bucket;
  /// Empty unless the server has named one.
  std::string region;
  /// The keys of the last answer were refused.
  bool refused = false;
};

/// Answers for one file system, one question at a time. It may block, and throws Error.
using AwsSource = std::function<AwsSettings(const AwsQuestion&)>;

/// From the AWS_* variables, and else from the profile in the credentials and config files. It asks
/// no metadata service and runs no program. Throws SpecError.
AwsSettings FindAwsSettings(const AwsQuestion& question);

/// Calls that only at first, for another region, and when keys are refused. So a loader keeps its
/// login when the program sets the variables for another.
AwsSource NewPlainAwsSource();

/// A source for a new file system: a plain one, or what `make` gives once it has been set.
AwsSource NewAwsSource();
void SetAwsSources(AwsSource (*make)());

}  // namespace sureload
