#include "loader/storage/aws_settings.h"

#include <fmt/format.h>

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

// The section's keys, nested ones among them; nothing if the file lacks it.
std::optional<Profile> ReadSection(const char* variable, const char* usual,
                                   const std::string& section) {
  const std::string given = Variable({variable});
  const std::string path = given.empty() ? Variable({"HOME"}) + usual : given;
  if (std::error_code unknown; !std::filesystem::exists(path, unknown)) return std::nullopt;
  std::optional<Profile> found;
  bool inside = false;
  for (const std::string& line : ReadListFile(path, "AWS settings")) {
    const std::size_t equals = line.find('=');
    if (line.starts_with('[')) {
      const std::string_view name = Trim(std::string_view(line).substr(1, line.find(']') - 1));
      inside = name == section || (section == "default" && name == "profile default");
      if (inside && !found) found.emplace();
    } else if (inside && equals != std::string::npos && !line.starts_with(';')) {
      (*found)[Lower(Trim(line.substr(0, equals)))] = Trim(line.substr(equals + 1));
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
  if (const auto services =
          ReadSection("AWS_CONFIG_FILE", "/.aws/config", "services " + profile["services"]);
      services && profile["endpoint_url"].empty())
    profile["endpoint_url"] = services->contains("s3") && services->contains("endpoint_url")
                                  ? services->at("endpoint_url")
                                  : "";
  return profile;
}

}  // namespace

AwsSettings AwsSettings::Find() {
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
  settings.region = setting({"AWS_REGION", "AWS_DEFAULT_REGION"}, "region");
  if (settings.region.empty()) settings.region = "us-east-1";
  settings.endpoint = setting({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}, "endpoint_url");
  if (!settings.endpoint.empty() && !settings.endpoint.starts_with("http://") &&
      !settings.endpoint.starts_with("https://"))
    throw SpecError("the AWS endpoint must start with http:// or https://");
  settings.endpoint.resize(settings.endpoint.find_last_not_of('/') + 1);
  settings.authorities = setting({"AWS_CA_BUNDLE", "SSL_CERT_FILE"}, "ca_bundle");
  return settings;
}

}  // namespace sureload
