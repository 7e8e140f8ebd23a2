#include "loader/storage/s3_file_system.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/property_tree/xml_parser.hpp>
#include <optional>
#include <sstream>

#include "loader/io/storage_error.h"
#include "loader/storage/aws_signature.h"
#include "sureload/errors.h"

namespace sureload {
namespace {

using Tree = boost::property_tree::ptree;

std::optional<Tree> ParseXml(const std::string& text) {
  // The parser recurses, and a page holds a thousand keys with a few tags each, none of them deep.
  int depth = 0;
  for (std::size_t at = text.find('<'); at != std::string::npos; at = text.find('<', at + 1)) {
    const std::size_t end = std::min(text.find('>', at), text.size());
    depth += text[at + 1] == '/' ? -1 : (text[end - 1] == '/' || text[at + 1] == '?' ? 0 : 1);
    if (depth > 16 || depth < 0) return std::nullopt;
  }
  try {
    Tree tree;
    std::istringstream stream(text);
    boost::property_tree::read_xml(stream, tree);
    return tree;
  } catch (const boost::property_tree::xml_parser_error&) {
    return std::nullopt;
  }
}

// The rest of an error's body may repeat the access key and what was signed.
std::string ErrorCode(const HttpReply& reply) {
  const std::string code = ParseXml(reply.body).value_or(Tree()).get("Error.Code", "");
  return std::ranges::all_of(code, [](unsigned char c) { return std::isalpha(c) != 0; })
             ? code.substr(0, 60)
             : "";
}

}  // namespace

S3FileSystem::S3FileSystem(const Spec& spec)
    : HttpFileSystem(spec), io_(spec.io), known_{AwsSettings::Find()}, settings_(&known_.front()) {
  const std::string location = root.substr(std::min(root.size(), std::string_view("s3://").size()));
  bucket_ = location.substr(0, location.find('/'));
  if (bucket_.empty() || PercentEncode(bucket_) != bucket_)
    throw SpecError("an S3 root is s3://BUCKET or s3://BUCKET/PREFIX");
  if (location.size() > bucket_.size()) prefix_ = location.substr(bucket_.size() + 1) + "/";
}

std::string S3FileSystem::KeyOf(std::string_view path) const {
  return prefix_ + std::string(Relative(path));
}

HttpReply S3FileSystem::SendSigned(const std::string& target, HttpRequest request) {
  const AwsSettings& settings = *settings_;
  const std::string amazon = fmt::format("s3.{}.amazonaws.com{}", settings.region,
                                         settings.region.starts_with("cn-") ? ".cn" : "");
  // Amazon's certificate does not cover a bucket with dots in its name.
  const bool by_host = settings.endpoint.empty() && bucket_.find('.') == std::string::npos;
  const std::string base =
      by_host ? fmt::format("https://{}.{}", bucket_, amazon)
              : fmt::format("{}/{}",
                            settings.endpoint.empty() ? "https://" + amazon : settings.endpoint,
                            bucket_);
  request.url = base + (!by_host && target.starts_with('?') ? "" : "/") + target;
  request.follow_redirects = false;
  request.authorities = settings.authorities;
  if (!settings.key.empty())
    std::ranges::copy(SignForS3(request.head ? "HEAD" : "GET", request.url, settings),
                      std::back_inserter(request.headers));
  HttpReply reply = client.Send(request);
  if (reply.status != 400 && reply.status != 403) return reply;
  // Keys that expire are renewed by rewriting the credentials file.
  AwsSettings now = AwsSettings::Find();
  if (now == settings) return reply;
  if (const std::unique_lock lock(renewing_, std::try_to_lock); lock && now != *settings_)
    settings_ = &known_.emplace_back(std::move(now));
  throw StorageError(EAGAIN, "the credentials have been renewed");
}

void S3FileSystem::RequireLogin(const HttpReply& reply, const std::string& path) {
  if (reply.status < 300 || reply.status > 404) return;
  const std::string code = ErrorCode(reply);
  if ((reply.status == 404 && code != "NoSuchBucket") || code == "InvalidObjectState") return;
  if (code == "RequestTimeout") throw StorageError(EIO, "the server answered RequestTimeout");
  const AwsSettings& settings = *settings_;
  std::string advice = settings.key.empty()
                           ? "no credentials were found in the AWS variables or files"
                           : "look at the credentials and their rights";
  if (const std::string region = reply.Header("x-amz-bucket-region");
      !region.empty() && region != settings.region)
    advice = "the bucket is in another region; set AWS_REGION to that";
  if (code == "NoSuchBucket") advice = "look at the bucket's name and the endpoint";
  throw OutageError(fmt::format("S3 refused {} with status {}{}{}; {}", path, reply.status,
                                code.empty() ? "" : " ", code, advice));
}

HttpReply S3FileSystem::Send(const std::string& path, HttpRequest request) {
  HttpReply reply = SendSigned(PercentEncode(KeyOf(path), "/"), std::move(request));
  RequireLogin(reply, path);
  return reply;
}

HttpReply S3FileSystem::ListPage(const std::string& directory, const std::string& token, int most) {
  const std::string prefix = Relative(directory).empty() ? prefix_ : KeyOf(directory) + "/";
  // The query is signed as it stands, so it must be in order.
  return SendSigned(
      fmt::format("?{}delimiter=%2F&list-type=2&max-keys={}{}",
                  token.empty() ? "" : "continuation-token=" + PercentEncode(token) + "&", most,
                  prefix.empty() ? "" : "&prefix=" + PercentEncode(prefix)),
      {});
}

std::vector<DirectoryEntry> S3FileSystem::List(const std::string& directory) {
  const std::size_t skipped =
      Relative(directory).empty() ? prefix_.size() : KeyOf(directory).size() + 1;
  std::vector<DirectoryEntry> entries;
  std::string token;
  do {
    const Tree page = WithRetries(io_, [&] {
      const HttpReply reply = ListPage(directory, token, 1000);
      RequireLogin(reply, directory);
      RequireSuccess(reply);
      const auto tree = ParseXml(reply.body);
      if (!tree || tree->count("ListBucketResult") == 0)
        throw StorageError(EIO, "the reply is no S3 listing");
      return tree->get_child("ListBucketResult");
    });
    for (const auto& [tag, item] : page) {
      const bool folder = tag == "CommonPrefixes";
      const std::string key =
          folder || tag == "Contents" ? item.get(folder ? "Prefix" : "Key", "") : "";
      // Consoles make an empty object for a folder.
      if (key.size() > skipped + (folder ? 1 : 0))
        entries.push_back({key.substr(skipped, key.size() - skipped - (folder ? 1 : 0)), folder});
    }
    const bool more = page.get("IsTruncated", "") == "true";
    const std::string next = more ? page.get("NextContinuationToken", "") : "";
    if (more && (next.empty() || next == token))
      throw StorageError(EINVAL, "the listing does not say how it goes on");
    token = next;
  } while (!token.empty());
  return entries;
}

bool S3FileSystem::ProbeRoot(bool /*has_lost_a_file*/) {
  const HttpReply reply = ListPage(root, "", 1);
  // One may have the right to read and not to list.
  if (ErrorCode(reply) == "AccessDenied") return true;
  RequireLogin(reply, root);
  RequireSuccess(reply);
  return reply.body.find("<Contents>") != std::string::npos ||
         reply.body.find("<CommonPrefixes>") != std::string::npos ||
         reply.body.find("<IsTruncated>true") != std::string::npos;
}

}  // namespace sureload
