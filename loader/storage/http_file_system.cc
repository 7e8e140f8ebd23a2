#include "loader/storage/http_file_system.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <limits>
#include <optional>
#include <span>
#include <utility>

#include "loader/io/storage_error.h"
#include "os/file_part.h"
#include "sureload/errors.h"
#include "values/text.h"

namespace sureload {

// Keeps the last range that it fetched, so that most files, and runs of small reads, take one
// request.
class HttpFileSystem::Remote : public File {
 public:
  static constexpr std::uint64_t kWindow = std::uint64_t{8} << 20;

  Remote(HttpFileSystem& owner, std::string path, Cache cache,
         std::optional<std::pair<std::uint64_t, std::uint64_t>> part)
      : owner_(owner),
        path_(std::move(path)),
        cache_(cache),
        end_(part ? part->first + part->second : std::numeric_limits<std::uint64_t>::max()),
        whole_(!part) {
    if (whole_) Fetch(0, kWindow);
  }

  std::uint64_t Size() override { return size_.value(); }

  std::size_t ReadAt(std::uint64_t offset, std::span<std::byte> out) override {
    if (out.empty() || offset >= size_.value_or(end_)) return 0;
    if (offset < start_ || offset - start_ >= window_.size())
      Fetch(offset,
            std::min(std::clamp<std::uint64_t>(out.size(), kWindow, 8 * kWindow), end_ - offset));
    return offset - start_ < window_.size()
               ? window_.copy(reinterpret_cast<char*>(out.data()), out.size(), offset - start_)
               : 0;
  }

  [[nodiscard]] std::string_view bypass() const override {
    return cache_ == Cache::kBypass ? "no-cache" : "";
  }
  [[nodiscard]] std::string version() const override {
    return window_.empty() ? "" : fmt::format("{} {}", size_.value(), tag_);
  }
  [[nodiscard]] std::optional<std::chrono::system_clock::time_point> modified() const override {
    return modified_;
  }

 private:
  void Fetch(std::uint64_t offset, std::uint64_t count) {
    constexpr std::uint64_t kLongestError = 1 << 16;
    const bool first = whole_ && !size_;
    HttpRequest request{
        .range = std::pair(offset, count),
        .most_bytes = std::max({count, kLongestError, first ? owner_.largest_file_ : 0})};
    if (cache_ == Cache::kBypass) request.headers = {"Cache-Control: no-cache"};
    HttpReply reply = owner_.Send(path_, std::move(request));
    window_.clear();
    start_ = offset;
    if (reply.status == 416) {
      size_ = size_.value_or(offset);
      return;
    }
    RequireSuccess(reply);
    const std::uint64_t size =
        reply.status == 206 ? SizeFromRange(reply, offset) : SizeOfWhole(reply, first);
    const std::string tag = reply.Header(reply.headers.contains("etag") ? "etag" : "last-modified");
    if (size_ && (size != size_ || tag != tag_))
      throw StorageError(EAGAIN, "it changed on the server meanwhile");
    size_ = size;
    tag_ = tag;
    modified_ = reply.modified;
    window_ = std::move(reply.body);
    if (const std::unique_lock lock(owner_.mutex_, std::try_to_lock); lock)
      owner_.last_good_ = path_;
  }

  // From "bytes FIRST-LAST/SIZE".
  static std::uint64_t SizeFromRange(const HttpReply& reply, std::uint64_t offset) {
    const std::string range = reply.Header("content-range");
    const std::string expected = fmt::format(
        "bytes {}-{}/", offset, static_cast<std::int64_t>(offset + reply.body.size()) - 1);
    const auto size = range.starts_with(expected) && !reply.cut
                          ? ParseInteger(range.substr(expected.size()))
                          : std::nullopt;
    if (!size || *size < 0)
      throw StorageError(EIO, "the reply holds other bytes than were asked for");
    return *size;
  }

  // A server may ignore the range, which does no harm if all of the file is wanted.
  [[nodiscard]] std::uint64_t SizeOfWhole(const HttpReply& reply, bool first) const {
    if (!first)
      throw OutageError(fmt::format(
          "{}: the server ignores range requests, which shards and very large files need", path_));
    if (!reply.cut) return reply.body.size();
    return std::max<std::uint64_t>(ParseInteger(reply.Header("content-length")).value_or(0),
                                   owner_.largest_file_ + 1);
  }

  HttpFileSystem& owner_;
  std::string path_;
  Cache cache_;
  std::uint64_t end_;
  bool whole_;
  std::optional<std::uint64_t> size_;
  std::string tag_;
  std::optional<std::chrono::system_clock::time_point> modified_;
  std::uint64_t start_ = 0;
  std::string window_;
};

HttpFileSystem::HttpFileSystem(const Spec& spec)
    : root(spec.root.substr(0, spec.root.find_last_not_of('/') + 1)),
      client(spec.io.timeout),
      largest_file_(spec.limits.file_bytes) {}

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
  const bool may_pass = status == 408 || status == 429 || status >= 500;
  throw StorageError(status == 404 || status == 410 ? ENOENT : (may_pass ? EIO : EINVAL),
                     fmt::format("the server answered {}", status), std::nullopt,
                     reply.retry_after);
}

HttpReply HttpFileSystem::Send(const std::string& path, HttpRequest request) {
  request.url = fmt::format("{}/{}", root, PercentEncode(Relative(path), "/"));
  for (const char* variable : {"SSL_CERT_FILE", "CURL_CA_BUNDLE"}) {
    if (const char* file = std::getenv(variable)) request.authorities = file;
  }
  HttpReply reply = client.Send(request);
  // Many servers forbid a folder's index.
  if (reply.status == 401 || reply.status == 407 ||
      (reply.status == 403 && !Relative(path).empty()))
    throw OutageError(
        fmt::format("the server refused access to {} with status {}", path, reply.status));
  return reply;
}

std::unique_ptr<File> HttpFileSystem::Open(const std::string& path, Cache cache) {
  return std::make_unique<Remote>(*this, path, cache, std::nullopt);
}

std::unique_ptr<File> HttpFileSystem::OpenPart(const std::string& path, std::uint64_t offset,
                                               std::uint64_t size, Cache cache) {
  return PartOf(std::make_shared<Remote>(*this, path, cache, std::pair(offset, size)), offset,
                size);
}

std::vector<DirectoryEntry> HttpFileSystem::List(const std::string& /*directory*/) {
  throw SpecError(
      fmt::format("{} cannot be listed, as HTTP has no way to; give the spec a `manifest` that was "
                  "made where the files are, a "
                  "`samples` table, or `shards` by name, as in train-{{000..127}}.tar",
                  root));
}

bool HttpFileSystem::ProbeRoot(bool has_lost_a_file) {
  const HttpReply reply = Send(root, {.head = true});
  // 501 only says that it does not know HEAD.
  if (reply.status == 429 || (reply.status >= 500 && reply.status != 501)) RequireSuccess(reply);
  return !has_lost_a_file || reply.status != 404;
}

bool HttpFileSystem::HasEntries(const std::string& /*root*/) {
  std::string known;
  if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) known = last_good_;
  if (known.empty()) return ProbeRoot(false);
  const HttpReply reply = Send(known, {.range = std::pair(0, 1), .most_bytes = 1 << 16});
  if (reply.status == 404) return ProbeRoot(true);
  if (reply.status != 416) RequireSuccess(reply);
  return true;
}

}  // namespace sureload
