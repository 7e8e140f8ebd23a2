#include "loader/storage/aws_settings.h"

#include <fmt/format.h>

#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <optional>
#include <string_view>

#include "loader/syntax/text_file.h"
#include "sureload/errors.h"
#include "values/text.h"

namespace sureload {
namespace {

using Profile = std::map<std::string, std::string>;

std::string Variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0')
      return std::string(Trim(value));
  }
  return "";
}

// The section's keys, with nested ones as in "s3.endpoint_url"; nothing if the file lacks it.
std::optional<Profile> ReadSection(const char* variable, const char* usual,
                                   const std::string& section) {
  const std::string given = Variable({variable});
  const std::string path = given.empty() ? Variable({"HOME"}) + usual : given;
  if (std::error_code unknown; !std::filesystem::exists(path, unknown)) return std::nullopt;
  std::optional<Profile> found;
  bool inside = false;
  // The last key that had no value, and how far it was indented.
  std::string parent;
  std::size_t parent_indent = 0;
  const std::string text = ReadTextFile(path, "AWS settings");
  for (const std::string_view whole : Split(text, '\n')) {
    const std::string_view line = Trim(whole);
    const std::size_t equals = line.find('=');
    if (line.starts_with('[')) {
      const std::string_view name = Trim(line.substr(1, line.find(']') - 1));
      inside = name == section || (section == "default" && name == "profile default");
      if (inside && !found) found.emplace();
      parent.clear();
    } else if (inside && equals != std::string::npos && line[0] != ';' && line[0] != '#') {
      const std::string key = Lower(Trim(line.substr(0, equals)));
      const std::string_view value = Trim(line.substr(equals + 1));
      const std::size_t indent = line.data() - whole.data();
      if (indent <= parent_indent) parent.clear();
      (*found)[parent + key] = value;
      if (!parent.empty()) continue;
      parent_indent = indent;
      if (value.empty()) parent = key + ".";
    }
  }
  return found;
}

Profile ReadProfile() {
  const std::string chosen = Variable({"AWS_PROFILE", "AWS_DEFAULT_PROFILE"});
  const std::string name = chosen.empty() ? "default" : chosen;
  const auto keys = ReadSection("AWS_SHARED_CREDENTIALS_FILE", "/.aws/credentials", name);
  const auto config =
      ReadSection("AWS_CONFIG_FILE", "/.aws/config", name == "default" ? name : "profile " + name);
  if (!keys && !config && name != "default")
    throw SpecError(fmt::format(
        "AWS_PROFILE is {}, which the AWS credentials and config files do not have", name));
  Profile profile = keys.value_or(Profile());
  profile.merge(config.value_or(Profile()));
  Profile services =
      ReadSection("AWS_CONFIG_FILE", "/.aws/config", "services " + profile["services"])
          .value_or(Profile());
  if (profile["endpoint_url"].empty()) profile["endpoint_url"] = profile["s3.endpoint_url"];
  if (!services["s3.endpoint_url"].empty()) profile["endpoint_url"] = services["s3.endpoint_url"];
  return profile;
}

std::string BucketUrl(const AwsSettings& settings, const std::string& bucket,
                      const std::string& style) {
  const std::string endpoint = settings.endpoint.empty()
                                   ? fmt::format("https://s3.{}.amazonaws.com{}", settings.region,
                                                 settings.region.starts_with("cn-") ? ".cn" : "")
                                   : settings.endpoint;
  const std::size_t host = endpoint.find("://") + 3;
  const bool is_address =
      endpoint[host] == '[' ||
      endpoint.find_first_not_of("0123456789.:", host) >= endpoint.find('/', host);
  // A certificate does not cover a bucket with dots in its name.
  const bool by_host = (settings.endpoint.empty() ? style != "path" : style == "virtual") &&
                       !is_address &&
                       (bucket.find('.') == std::string::npos || endpoint.starts_with("http:"));
  return by_host ? std::string(endpoint).insert(host, bucket + ".") : endpoint + "/" + bucket;
}

constinit std::atomic<AwsSource (*)()> make_aws_source = nullptr;

}  // namespace

AwsSource NewPlainAwsSource() {
  return [last = std::optional<AwsSettings>()](const AwsQuestion& question) mutable {
    if (!last || question.refused || question.region != last->region)
      last = FindAwsSettings(question);
    return *last;
  };
}

AwsSource NewAwsSource() {
  const auto make = make_aws_source.load();
  return make != nullptr ? make() : NewPlainAwsSource();
}

void SetAwsSources(AwsSource (*make)()) { make_aws_source = make; }

AwsSettings FindAwsSettings(const AwsQuestion& question) {
  Profile profile = ReadProfile();
  const auto setting = [&](std::initializer_list<const char*> variables, const char* key) {
    const std::string value = Variable(variables);
    return value.empty() ? profile[key] : value;
  };
  AwsSettings settings{Variable({"AWS_ACCESS_KEY_ID"}), Variable({"AWS_SECRET_ACCESS_KEY"}),
                       Variable({"AWS_SESSION_TOKEN"})};
  if (settings.key.empty())
    settings = {profile["aws_access_key_id"], profile["aws_secret_access_key"],
                profile["aws_session_token"]};
  if (!settings.key.empty() && settings.secret.empty())
    throw SpecError("the AWS settings have an access key but no secret key");
  settings.region = question.region.empty()
                        ? setting({"AWS_REGION", "AWS_DEFAULT_REGION"}, "region")
                        : question.region;
  if (settings.region.empty()) settings.region = "us-east-1";
  settings.endpoint = setting({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}, "endpoint_url");
  if (!settings.endpoint.empty() && !settings.endpoint.starts_with("http://") &&
      !settings.endpoint.starts_with("https://"))
    throw SpecError("the AWS endpoint must start with http:// or https://");
  settings.endpoint.resize(settings.endpoint.find_last_not_of('/') + 1);
  settings.bucket_url = BucketUrl(settings, question.bucket, profile["s3.addressing_style"]);
  settings.authorities = setting({"AWS_CA_BUNDLE", "SSL_CERT_FILE"}, "ca_bundle");
  return settings;
}

}  // namespace sureload
