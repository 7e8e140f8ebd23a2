#include "loader/storage/aws_settings.h"

// SimpleIni is compiled from its header, since Debian's build of it would load ICU.
#define SI_IMPLEMENTATION
#define SI_NO_CONVERSION
#include <SimpleIni.h>
#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <optional>
#include <regex>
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

// A section's keys, with nested ones as in "s3.endpoint_url".
Profile ReadKeys(const CSimpleIniCaseA::TKeyVal& entries) {
  std::map<int, std::pair<std::string_view, std::string_view>> in_order;
  for (const auto& [key, value] : entries) in_order[key.nOrder] = {key.pItem, value};
  Profile profile;
  std::string parent;
  std::size_t parent_indent = 0;
  for (const auto& [order, entry] : in_order) {
    const auto [indented, value] = entry;
    const std::size_t indent = std::min(indented.find_first_not_of(". \t"), indented.size());
    const std::string key = Lower(indented.substr(indent));
    if (!parent.empty() && indent > parent_indent) {
      profile[parent + key] = value;
      continue;
    }
    profile[key] = value;
    parent = value.empty() ? key + "." : "";
    parent_indent = indent;
  }
  return profile;
}

// A file's sections by their plain names, such as "default" and "profile work". None if the file
// is absent.
std::map<std::string, Profile> ReadSections(const char* variable, const char* usual) {
  const std::string given = Variable({variable});
  const std::string path = given.empty() ? Variable({"HOME"}) + usual : given;
  if (std::error_code unknown; !std::filesystem::exists(path, unknown)) return {};
  // AWS nests a key by indenting it, which a dot before it keeps in its name. It also takes `:`.
  const std::string text = std::regex_replace(ReadTextFile(path, "AWS settings"),
                                              std::regex(R"(\n([ \t]*\w+)[ \t]*[:=])"), "\n.$1=");
  CSimpleIniCaseA ini(/*a_bIsUtf8=*/false, /*a_bMultiKey=*/true);
  if (ini.LoadData(text) < 0) throw std::bad_alloc();
  CSimpleIniCaseA::TNamesDepend headers;
  ini.GetAllSections(headers);
  headers.sort(CSimpleIniCaseA::Entry::LoadOrder());
  const std::regex quoted(R"(^(profile|services)\s+(["']?)(.*)\2$)");
  std::map<std::string, Profile> sections;
  for (const auto& header : headers) {
    const std::string name = std::regex_replace(header.pItem, quoted, "$1 $3");
    Profile& section = sections[name == "profile default" ? "default" : name];
    for (const auto& [key, value] : ReadKeys(*ini.GetSection(header.pItem))) section[key] = value;
  }
  return sections;
}

Profile ReadProfile() {
  const std::string chosen = Variable({"AWS_PROFILE", "AWS_DEFAULT_PROFILE"});
  const std::string name = chosen.empty() ? "default" : chosen;
  const std::string in_config = name == "default" ? name : "profile " + name;
  auto keys = ReadSections("AWS_SHARED_CREDENTIALS_FILE", "/.aws/credentials");
  auto config = ReadSections("AWS_CONFIG_FILE", "/.aws/config");
  if (!keys.contains(name) && !config.contains(in_config) && name != "default")
    throw SpecError(fmt::format(
        "AWS_PROFILE is {}, which the AWS credentials and config files do not have", name));
  Profile profile = keys[name];
  profile.merge(config[in_config]);
  Profile& services = config["services " + profile["services"]];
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
