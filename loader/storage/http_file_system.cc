#include "loader/storage/http_file_system.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <utility>

#include "loader/io/storage_error.h"
#include "loader/spec/validate.h"
#include "os/file_part.h"
#include "sureload/errors.h"
#include "values/text.h"

namespace sureload {
namespace {

std::string BearerHeader(const Spec& spec) {
  const std::string& variable = spec.io.token_variable;
  if (variable.empty()) return "";
  const char* value = std::getenv(variable.c_str());
  const std::string_view token = Trim(value != nullptr ? value : "");
  // The name is not repeated, as people put the token itself there.
  if (token.empty() || std::ranges::any_of(token, [](char c) { return c <= ' ' || c > '~'; })) {
    FailAt(spec.origin, "io.token_variable",
           "names no environment variable that holds a token; set that to the token alone");
  }
  return fmt::format("Authorization: Bearer {}", token);
}

// The least that shows whether the server still serves a file.
HttpRequest FirstByteRequest() { return {.range = std::pair(0, 1), .most_bytes = 1 << 16}; }

// An empty file has no first byte, and gets 416.
bool ShowsTheFile(const HttpReply& reply) {
  return reply.status == 200 || reply.status == 206 || reply.status == 416;
}

}  // namespace

HttpFileSystem::HttpFileSystem(const Spec& spec)
    : root(spec.root.substr(0, spec.root.find_last_not_of('/') + 1)),
      client(spec.io.timeout),
      throttle(spec.io, root),
      limits_(spec.limits),
      redirects_(root, BearerHeader(spec)) {}

std::string_view HttpFileSystem::Relative(std::string_view path) const {
  if (!path.starts_with(root))
    throw SpecError(fmt::format(
        "{} is not below the root {}; paths must be relative to a remote root", path, root));
  path.remove_prefix(root.size());
  return path.substr(std::min(path.find_first_not_of('/'), path.size()));
}

void HttpFileSystem::RequireSuccess(const HttpReply& reply) {
  const int status = reply.status;
  if (status == 200 || status == 206) return;
  const std::string message = fmt::format("the server answered {}", status);
  if (status >= 500) throw OutageError(message + ", so it cannot serve our requests at all");
  throw StorageError(status == 404 || status == 410 ? ENOENT : EINVAL, message);
}

std::string HttpFileSystem::DescribeRefusal(const std::string& path) const {
  return fmt::format(
      "the server refused access to {} with status 403, and gives no other file either; if it "
      "needs a token, see io.token_variable",
      path);
}

HttpReply HttpFileSystem::SendOnce(const std::string& path, HttpRequest request) {
  request.url = fmt::format("{}/{}", root, PercentEncode(Relative(path), "/"));
  for (const char* variable : {"SSL_CERT_FILE", "CURL_CA_BUNDLE"}) {
    if (const char* file = std::getenv(variable)) request.authorities = file;
  }
  HttpReply reply = redirects_.Send(client, request);
  if (reply.status == 401 || reply.status == 407) {
    throw OutageError(fmt::format("the server refused access to {} with status {}{}", path,
                                  reply.status,
                                  reply.status == 401 ? "; see io.token_variable" : ""));
  }
  return reply;
}

HttpReply HttpFileSystem::AskForStoredBytes(const std::string& path, HttpRequest request,
                                            bool past_caches) {
  request.past_caches |= past_caches;
  request.headers.emplace_back("Accept-Encoding: identity");
  return SendOnce(path, std::move(request));
}

HttpReply HttpFileSystem::Send(const std::string& path, const HttpRequest& request) {
  const auto send = [&](bool again) { return AskForStoredBytes(path, request, again); };
  return throttle.Send(path, send, [&] { return ServesAnother(path); });
}

std::string HttpFileSystem::LastGoodPath() {
  LastGood& last = last_good_.Get();
  const std::scoped_lock lock(last.mutex);
  return last.path;
}

bool HttpFileSystem::ServesAnother(const std::string& path) {
  const std::string other = LastGoodPath();
  if (other.empty() || other == path) return false;
  try {
    return ShowsTheFile(AskForStoredBytes(other, FirstByteRequest(), /*past_caches=*/true));
  } catch (const std::system_error&) {
    return false;
  }
}

std::unique_ptr<File> HttpFileSystem::OpenRemote(RemotePlace place) {
  place.limits = limits_;
  place.may_be_mirrored = may_be_mirrored();
  const auto send = [this, path = place.path](const HttpRequest& request) {
    // Many servers refuse HEAD, which says nothing of the file.
    if (request.head) return AskForStoredBytes(path, request, /*past_caches=*/false);
    HttpReply reply = Send(path, request);
    if (reply.status == 412 || reply.status == 416) return reply;
    if (reply.status == 403) {
      has_refused_ = true;
      throw Forbidden();
    }
    RequireSuccess(reply);
    LastGood& last = last_good_.Get();
    const std::scoped_lock lock(last.mutex);
    last.path = path;
    return reply;
  };
  return OpenRemoteFile(std::move(place), send);
}

std::unique_ptr<File> HttpFileSystem::Open(const std::string& path, Cache cache) {
  return OpenRemote({path, cache});
}

std::unique_ptr<File> HttpFileSystem::OpenPart(const std::string& path, std::uint64_t offset,
                                               std::uint64_t size, Cache cache) {
  return PartOf(OpenRemote({path, cache, std::pair(offset, size)}), offset, size);
}

FileVersion HttpFileSystem::PresentVersion(const std::string& path) {
  const std::unique_ptr<File> file = OpenRemote({.path = path, .only_version = true});
  return {file->version(), file->modified()};
}

std::vector<DirectoryEntry> HttpFileSystem::List(const std::string& /*directory*/) {
  throw SpecError(
      fmt::format("{} cannot be listed, as HTTP has no way to; give the spec a `manifest` that was "
                  "made where the files are, a "
                  "`samples` table, or `shards` by name, as in train-{{000..127}}.tar",
                  root));
}

// Many servers forbid a folder's index, or do not know HEAD.
bool HttpFileSystem::ProbeRoot(bool has_lost_a_file) {
  return Send(root, {.head = true}).status != 404 || !has_lost_a_file;
}

bool HttpFileSystem::HasEntries(const std::string& /*root*/) {
  std::vector<std::string> witnesses;
  if (const std::string last = LastGoodPath(); !last.empty()) witnesses = {last};
  const bool has_read = !witnesses.empty();
  if (has_refused_) witnesses.insert(witnesses.end(), expected_.begin(), expected_.end());
  std::string forbidden;
  for (const std::string& path : witnesses) {
    const HttpReply reply = Send(path, FirstByteRequest());
    if (reply.status == 403 && forbidden.empty()) forbidden = path;
    if (reply.status == 403 || reply.status == 404) continue;
    if (!ShowsTheFile(reply)) RequireSuccess(reply);
    return true;
  }
  if (!forbidden.empty() || (has_refused_ && !has_read))
    throw OutageError(DescribeRefusal(forbidden.empty() ? root : forbidden));
  return ProbeRoot(has_read);
}

}  // namespace sureload
