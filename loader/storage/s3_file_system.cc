#include "loader/storage/s3_file_system.h"

#include <fmt/format.h>

#include <algorithm>
#include <pugixml.hpp>
#include <thread>

#include "loader/io/read_context.h"
#include "loader/io/storage_error.h"
#include "loader/storage/aws_signature.h"
#include "sureload/errors.h"
#include "values/text.h"

namespace sureload {
namespace {

// botocore renews keys a quarter of an hour before they expire, if it is asked then.
constexpr std::chrono::minutes kRefreshEvery(1);
// Absent keys may be denied all the time, and that seldom means an old login.
constexpr std::chrono::seconds kDoubtEvery(10);
constexpr int kMostRenewals = 3;

// The codes that botocore tries again, whatever status they come with.
constexpr std::string_view kTransientCodes =
    "BandwidthLimitExceeded EC2ThrottledException LimitExceededException PriorRequestNotComplete "
    "ProvisionedThroughputExceededException RequestLimitExceeded RequestThrottled "
    "RequestThrottledException RequestTimeout RequestTimeoutException SlowDown ThrottledException "
    "Throttling ThrottlingException TooManyRequestsException TransactionInProgressException";

// Empty if the text is no XML. A key may be nothing but spaces.
pugi::xml_document ParseXml(const std::string& text) {
  pugi::xml_document document;
  if (!document.load_buffer(text.data(), text.size(),
                            pugi::parse_default | pugi::parse_ws_pcdata_single))
    document.reset();
  return document;
}

// Empty unless it is a plain name, which is safe in a message and in a host's name.
std::string PlainName(const std::string& text) {
  const auto plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-'; };
  return text.size() <= 60 && std::ranges::all_of(text, plain) ? text : "";
}

// The rest of an error's body may repeat the access key and what was signed.
std::string ErrorPart(const HttpReply& reply, const char* name) {
  return reply.status < 300 ? "" : PlainName(ParseXml(reply.body).child("Error").child_value(name));
}

std::string RegionNamedBy(const HttpReply& reply) {
  const std::string header = PlainName(reply.Header("x-amz-bucket-region"));
  return header.empty() ? ErrorPart(reply, "Region") : header;
}

bool DeniesAccess(const HttpReply& reply) {
  const std::string code = ErrorPart(reply, "Code");
  return reply.status == 403 && (code == "AccessDenied" || code.empty());
}

// `target` is an encoded key, a query, or nothing.
std::string UrlOf(const AwsSettings& settings, const std::string& target) {
  const std::string& base = settings.bucket_url;
  const bool has_path = base.find('/', base.find("://") + 3) != std::string::npos;
  return base + (has_path && (target.empty() || target.starts_with('?')) ? "" : "/") + target;
}

std::string BucketOf(const std::string& root) {
  const std::string location = root.substr(std::min(root.size(), std::string_view("s3://").size()));
  std::string bucket = location.substr(0, location.find('/'));
  if (bucket.empty() || PercentEncode(bucket) != bucket)
    throw SpecError("an S3 root is s3://BUCKET or s3://BUCKET/PREFIX");
  return bucket;
}

}  // namespace

S3FileSystem::S3FileSystem(const Spec& spec, AwsSource source)
    : HttpFileSystem(spec),
      bucket_(BucketOf(root)),
      io_(spec.io),
      source_(std::move(source)),
      known_{source_({bucket_})},
      settings_(&known_.front()) {
  const std::size_t start = std::string_view("s3://").size() + bucket_.size() + 1;
  if (root.size() > start) prefix_ = root.substr(start) + "/";
}

std::string S3FileSystem::KeyOf(std::string_view path) const {
  return prefix_ + std::string(Relative(path));
}

bool S3FileSystem::Renew(const AwsSettings& used, const std::string& region, bool refused) {
  std::unique_lock lock(renewing_.Get(), std::defer_lock);
  while (!lock.try_lock()) {
    if (!ReadContext::NoteProgress()) return false;
    std::this_thread::sleep_for(ReadContext::kBeat);
  }
  if (settings_ != &used) return true;
  AwsSettings now = source_({bucket_, region, refused});
  asked_at_ = Clock::now();
  // Another endpoint is meant for another loader, and so are its keys.
  if (now == used || now.endpoint != used.endpoint) return false;
  settings_ = &known_.emplace_back(std::move(now));
  return true;
}

void S3FileSystem::RefreshIfDue() {
  Clock::time_point asked = asked_at_;
  if (Clock::now() - asked < kRefreshEvery ||
      !asked_at_.compare_exchange_strong(asked, Clock::now()))
    return;
  try {
    const AwsSettings& settings = *settings_;
    Renew(settings, settings.region, false);
  } catch (const Error& error) {
    // The keys in hand may last a while yet. If they do not, asking again stops the run.
    ReadContext::NoteTrouble(error.what());
  }
}

HttpReply S3FileSystem::SendTo(const std::string& url, HttpRequest request,
                               const AwsSettings& settings) {
  // The login goes only to the store itself, and not with an address that has its own signature.
  const std::string origin = OriginOf(url);
  const std::string own = OriginOf(settings.bucket_url);
  const bool trusted =
      origin == own || (origin.ends_with(".amazonaws.com") && own.ends_with(".amazonaws.com"));
  request.url = url;
  request.authorities = settings.authorities;
  if (!settings.key.empty() && trusted && url.find("Signature=") == std::string::npos)
    std::ranges::copy(SignForS3(url, settings, io_.requester_pays, request.head),
                      std::back_inserter(request.headers));
  return client.Send(request);
}

// A new bucket may redirect without saying where it is. As botocore does, this then asks the
// bucket. If that names no other region, the redirect is followed.
HttpReply S3FileSystem::Resolve(HttpReply reply, const std::string& first,
                                const HttpRequest& request, const AwsSettings& settings) {
  if (reply.status / 100 != 3 || !RegionNamedBy(reply).empty()) return reply;
  if (stays_in_region_ != &settings) {
    const std::string region = RegionNamedBy(SendTo(UrlOf(settings, ""), {.head = true}, settings));
    if (!region.empty() && region != settings.region) {
      reply.headers["x-amz-bucket-region"] = region;
      return reply;
    }
    if (!region.empty()) stays_in_region_ = &settings;
  }
  std::string url = first;
  for (int hops = 0; !reply.location.empty(); ++hops) {
    url = TargetOf(reply, first, url, hops);
    reply = SendTo(url, request, settings);
  }
  return reply;
}

HttpReply S3FileSystem::SendSigned(const std::string& target, const HttpRequest& request) {
  RefreshIfDue();
  for (int renewals = 0;; ++renewals) {
    const AwsSettings& settings = *settings_;
    const std::string url = UrlOf(settings, target);
    HttpReply reply = Resolve(SendTo(url, request, settings), url, request, settings);
    const std::string code = ErrorPart(reply, "Code");
    if (ListsWord(kTransientCodes, code) && reply.status < 500)
      reply.status = code.starts_with("RequestTimeout") ? 408 : 429;
    if (reply.status < 300 || reply.status > 403 || renewals == kMostRenewals) return reply;
    const std::string region = RegionNamedBy(reply);
    const bool moved = !region.empty() && region != settings.region;
    if (!moved && settings_ == &settings) {
      if (reply.status < 400 || ListsWord("InvalidObjectState RequestTimeTooSkewed", code))
        return reply;
      if (DeniesAccess(reply) && Clock::now() - kDoubtEvery < doubted_at_.load()) return reply;
    }
    const bool renewed = Renew(settings, moved ? region : settings.region, !moved);
    if (!moved && DeniesAccess(reply)) doubted_at_ = Clock::now();
    if (!renewed) return reply;
  }
}

std::string S3FileSystem::Refusal(const std::string& path, const HttpReply& reply,
                                  const std::string& code) const {
  std::string advice = "look at the credentials and their rights";
  if (code == "AccessDenied" && !io_.requester_pays)
    advice += ", and whether the bucket needs io.requester_pays";
  if (settings_.load()->key.empty())
    advice = "no credentials were found; roles, SSO and credential_process need sureload[s3]";
  if (reply.status < 400) advice = "look at the bucket's region and the endpoint";
  if (code == "NoSuchBucket") advice = "look at the bucket's name and the endpoint";
  if (code == "RequestTimeTooSkewed")
    advice = "this machine's clock is over 15 minutes off the server's; set it, as with NTP";
  return fmt::format("S3 refused {} with status {}{}{}; {}", path, reply.status,
                     code.empty() ? "" : " ", code, advice);
}

std::string S3FileSystem::DescribeRefusal(const std::string& path) const {
  return Refusal(path, {.status = 403}, "AccessDenied");
}

void S3FileSystem::RequireLogin(const HttpReply& reply, const std::string& path) const {
  if (reply.status < 300 || reply.status > 404) return;
  const std::string code = ErrorPart(reply, "Code");
  if (reply.status == 404 && code != "NoSuchBucket") return;
  throw OutageError(Refusal(path, reply, code));
}

HttpReply S3FileSystem::SendOnce(const std::string& path, HttpRequest request) {
  HttpReply reply = SendSigned(PercentEncode(KeyOf(path), "/"), request);
  if (ErrorPart(reply, "Code") == "InvalidObjectState")
    throw StorageError(EINVAL, "it is in an archive tier of S3, and must be restored first");
  if (!DeniesAccess(reply)) RequireLogin(reply, path);
  return reply;
}

HttpReply S3FileSystem::ListPage(const std::string& directory, const std::string& token, int most) {
  const std::string prefix = Relative(directory).empty() ? prefix_ : KeyOf(directory) + "/";
  // The query is signed as it stands, so it must be in order.
  const std::string query =
      fmt::format("?{}delimiter=%2F&list-type=2&max-keys={}{}",
                  token.empty() ? "" : "continuation-token=" + PercentEncode(token) + "&", most,
                  prefix.empty() ? "" : "&prefix=" + PercentEncode(prefix));
  return throttle.Send(directory, [&](bool /*again*/) { return SendSigned(query, {}); });
}

std::vector<DirectoryEntry> S3FileSystem::List(const std::string& directory) {
  const std::size_t skipped =
      Relative(directory).empty() ? prefix_.size() : KeyOf(directory).size() + 1;
  std::vector<DirectoryEntry> entries;
  std::string token;
  do {
    const pugi::xml_document document = WithRetries(io_, [&] {
      const HttpReply reply = ListPage(directory, token, 1000);
      RequireLogin(reply, directory);
      RequireSuccess(reply);
      pugi::xml_document parsed = ParseXml(reply.body);
      if (!parsed.child("ListBucketResult")) throw StorageError(EIO, "the reply is no S3 listing");
      return parsed;
    });
    const pugi::xml_node page = document.child("ListBucketResult");
    for (const pugi::xml_node item : page) {
      const std::string_view tag = item.name();
      const bool folder = tag == "CommonPrefixes";
      const std::string key =
          folder || tag == "Contents" ? item.child_value(folder ? "Prefix" : "Key") : "";
      // Consoles make an empty object for a folder.
      if (key.size() > skipped + (folder ? 1 : 0))
        entries.push_back({key.substr(skipped, key.size() - skipped - (folder ? 1 : 0)), folder});
    }
    const bool more = page.child("IsTruncated").text().as_bool();
    const std::string next = more ? page.child_value("NextContinuationToken") : "";
    if (more && (next.empty() || next == token))
      throw StorageError(EINVAL, "the listing does not say how it goes on");
    token = next;
    ReadContext::NoteProgress();
  } while (!token.empty());
  return entries;
}

bool S3FileSystem::ProbeRoot(bool /*has_lost_a_file*/) {
  const HttpReply reply = ListPage(root, "", 1);
  // One may have the right to read and not to list.
  if (DeniesAccess(reply)) return true;
  RequireLogin(reply, root);
  RequireSuccess(reply);
  const pugi::xml_document document = ParseXml(reply.body);
  const pugi::xml_node page = document.child("ListBucketResult");
  return !page.child("Contents").empty() || !page.child("CommonPrefixes").empty() ||
         page.child("IsTruncated").text().as_bool();
}

}  // namespace sureload
