#include "loader/storage/remote_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <numeric>

#include "codecs/compression.h"
#include "codecs/file_name.h"
#include "loader/io/storage_error.h"
#include "sureload/errors.h"
#include "values/text.h"

namespace sureload {
namespace {

constexpr std::uint64_t kWindow = std::uint64_t{8} << 20;
constexpr std::uint64_t kLongestError = 1 << 16;
constexpr std::uint64_t kLargestFile = std::uint64_t{1} << 46;
constexpr int kMostMirrorTries = 32;

// The header also holds what people have mistaken it for, such as "utf-8".
std::vector<std::string> CodingsOf(const HttpReply& reply) {
  std::vector<std::string> codings;
  const std::string header = Lower(reply.Header("content-encoding"));
  for (const std::string_view word : Split(header, ',')) {
    if (ListsWord("gzip x-gzip zstd br deflate compress x-compress", Trim(word)))
      codings.emplace_back(Trim(word));
  }
  return codings;
}

[[noreturn]] void FailChangedMeanwhile() {
  throw StorageError(EAGAIN, "it changed on the server meanwhile");
}

std::string TagOf(const HttpReply& reply) {
  return reply.Header(reply.headers.contains("etag") ? "etag" : "last-modified");
}

// Keeps the last range that it fetched, so that most files, and runs of small reads, take one
// request.
class RemoteFile : public File {
 public:
  RemoteFile(RemotePlace place, std::function<HttpReply(HttpRequest)> send)
      : place_(std::move(place)),
        send_(std::move(send)),
        end_(place_.part ? place_.part->first + place_.part->second
                         : std::numeric_limits<std::uint64_t>::max()) {
    if (place_.only_version) {
      FetchFirstByte();
    } else if (!place_.part) {
      FetchStart();
    }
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
    return place_.cache == Cache::kBypass ? "no-cache" : "";
  }
  [[nodiscard]] std::string version() const override {
    if (window_.empty()) return "";
    return fmt::format("{} {}", stated_ ? std::to_string(*stated_) : "*", tag_.value_or(""));
  }
  [[nodiscard]] std::optional<std::chrono::system_clock::time_point> modified() const override {
    return modified_;
  }

 private:
  // Bytes of two versions must not be joined. A mirror's are asked for again, until the server of
  // the earlier ones answers; if the file has changed, none ever does.
  HttpReply Ask(HttpRequest request) {
    request.past_caches = place_.cache == Cache::kBypass;
    request.most_bytes = std::max(request.most_bytes, kLongestError);
    for (int tries = 1;; ++tries) {
      HttpReply reply = send_(request);
      if (reply.status == 416) return reply;
      if (reply.status != 412 && TagOf(reply) == tag_.value_or(TagOf(reply))) {
        tag_ = TagOf(reply);
        modified_ = reply.modified;
        return reply;
      }
      if (!place_.may_be_mirrored || tries == kMostMirrorTries || !tag_) FailChangedMeanwhile();
      if (tries == 1 && tag_->starts_with('"')) request.headers.push_back("If-Match: " + *tag_);
      request.new_connection = true;
    }
  }

  // Takes a reply with "Content-Range: bytes FIRST-LAST/SIZE", whose SIZE may be "*".
  void TakeRange(HttpReply reply, std::uint64_t offset) {
    const std::string range = reply.Header("content-range");
    const std::string expected = fmt::format(
        "bytes {}-{}/", offset, static_cast<std::int64_t>(offset + reply.body.size()) - 1);
    const std::string total =
        range.starts_with(expected) && !reply.cut ? range.substr(expected.size()) : "";
    if (total != "*" && ParseInteger(total).value_or(-1) < 0)
      throw StorageError(EIO, "the reply holds other bytes than were asked for");
    if (total != "*") {
      const auto size = static_cast<std::uint64_t>(*ParseInteger(total));
      if (size != stated_.value_or(size)) FailChangedMeanwhile();
      size_ = stated_ = size;
    }
    start_ = offset;
    window_ = std::move(reply.body);
  }

  // A server may ignore the range, which does no harm if all of the file is wanted.
  void TakeWhole(HttpReply reply) {
    const std::uint64_t length = ParseInteger(reply.Header("content-length")).value_or(0);
    size_ = stated_ =
        reply.cut ? std::max(length, place_.limits.file_bytes + 1) : reply.body.size();
    start_ = 0;
    window_ = std::move(reply.body);
  }

  // The server's word on the size decides whether such a body is whole, or else a second reply.
  void RequireWhole(const HttpReply& reply, std::uint64_t most) {
    const HttpReply head = send_({.head = true, .past_caches = true});
    const auto stated = head.status == 200 && CodingsOf(head) == CodingsOf(reply)
                            ? ParseInteger(head.Header("content-length"))
                            : std::nullopt;
    // Some servers give every HEAD a length of 0.
    const std::int64_t size =
        stated > 0 ? *stated : std::ssize(Ask({.most_bytes = most, .new_connection = true}).body);
    if (size == std::ssize(reply.body)) return;
    throw StorageError(
        EIO, fmt::format(
                 "a reply with no stated length was cut short: {} bytes came of at least {}",
                 std::min(size, std::ssize(reply.body)), std::max(size, std::ssize(reply.body))));
  }

  // A file such as x.json.gz is often served as "encoded", and those bytes are its own.
  [[nodiscard]] std::vector<std::string> CodingsToUndo(const HttpReply& reply) const {
    std::vector<std::string> codings = CodingsOf(reply);
    const bool own = NamesCompressedFile(place_.path) || EndingOf(place_.path) == "tgz";
    if (own && codings.size() == 1 && codings[0] != "br" && codings[0] != "deflate") return {};
    return codings;
  }

  // Unlike HEAD, this works wherever a read does, as behind a link that is signed for GET.
  void FetchFirstByte() {
    HttpReply reply = Ask({.range = std::pair(0, 1), .most_bytes = 1});
    if (reply.status == 206) return TakeRange(std::move(reply), 0);
    if (reply.status == 416) return;
    if (!reply.cut) stated_ = reply.body.size();
    if (const auto length = ParseInteger(reply.Header("content-length"))) stated_ = *length;
    window_ = std::move(reply.body);
  }

  void FetchStart() {
    const std::uint64_t most = std::max(kWindow, place_.limits.file_bytes);
    HttpReply reply = Ask({.range = std::pair(0, kWindow), .most_bytes = most});
    if (reply.status == 416) {
      size_ = 0;
      return;
    }
    if (reply.status == 200 && reply.open_ended && !reply.cut) RequireWhole(reply, most);
    const std::vector<std::string> codings = CodingsToUndo(reply);
    reply.status == 206 ? TakeRange(std::move(reply), 0) : TakeWhole(std::move(reply));
    if (!size_ || !codings.empty()) FetchRest(codings);
    if (codings.empty()) return;
    if (window_.size() == size_) return Decode(codings);
    if (Size() <= place_.limits.file_bytes) {
      throw StorageError(
          EIO, fmt::format("the read ended after {} of {} bytes", window_.size(), Size()));
    }
    // It is too large to decode, and what came is not its data.
    window_.clear();
  }

  // Only the end of its bytes tells the size of some files, or what they decode to.
  void FetchRest(const std::vector<std::string>& codings) {
    std::string all = std::move(window_);
    while (all.size() < size_.value_or(end_)) {
      if (size_.value_or(all.size()) > place_.limits.file_bytes) {
        if (!size_) size_ = FindEnd(all.size());
        break;
      }
      HttpReply reply = Ask({.range = std::pair(all.size(), kWindow),
                             .most_bytes = std::max<std::uint64_t>(kWindow, all.size())});
      // Some servers answer a range past the end with the whole file.
      if (reply.status == 416 || (!size_ && reply.body == all)) break;
      if (CodingsToUndo(reply) != codings) FailChangedMeanwhile();
      TakeRange(std::move(reply), all.size());
      if (window_.empty()) break;
      all += window_;
    }
    size_ = size_.value_or(all.size());
    start_ = 0;
    window_ = std::move(all);
  }

  // The size of a file that is too large to hold, by asking for single bytes.
  std::uint64_t FindEnd(std::uint64_t least) {
    for (std::uint64_t most = kLargestFile; least < most;) {
      const std::uint64_t middle = std::midpoint(least, most);
      const HttpReply reply = Ask({.range = std::pair(middle, 1), .most_bytes = 1});
      reply.status == 206 && !reply.body.empty() ? least = middle + 1 : most = middle;
    }
    return least;
  }

  void Decode(const std::vector<std::string>& codings) {
    for (auto coding = codings.rbegin(); coding != codings.rend(); ++coding) {
      const bool known = ListsWord("gzip x-gzip zstd", *coding);
      if (!known) {
        throw StorageError(
            EINVAL,
            fmt::format("is served with Content-Encoding {}, which we cannot undo", *coding),
            Reason::kUnsupported);
      }
      const Array packed(DType::kBytes, {std::ssize(window_)});
      window_.copy(reinterpret_cast<char*>(packed.bytes().data()), window_.size());
      const Result<Array> plain = CompressionOf(packed.bytes()) == Compression::kNone
                                      ? Fault{Reason::kCorrupt, "holds no such data"}
                                      : Unwrap(packed, place_.limits);
      if (!plain.ok()) {
        throw StorageError(EINVAL,
                           fmt::format("is served with Content-Encoding {}, but {}", *coding,
                                       plain.fault().message),
                           plain.fault().reason);
      }
      window_ = plain.value().text();
    }
    size_ = window_.size();
  }

  void Fetch(std::uint64_t offset, std::uint64_t count) {
    HttpReply reply = Ask({.range = std::pair(offset, count), .most_bytes = count});
    window_.clear();
    start_ = offset;
    if (reply.status == 416) {
      size_ = size_.value_or(offset);
      return;
    }
    if (const std::vector<std::string> codings = CodingsToUndo(reply); !codings.empty()) {
      throw OutageError(fmt::format(
          "{}: the server sends it with Content-Encoding {}, so it cannot be read by offset, which "
          "shards and very large files need",
          place_.path, codings[0]));
    }
    if (reply.status != 206)
      throw OutageError(fmt::format(
          "{}: the server ignores range requests, which shards and very large files need",
          place_.path));
    TakeRange(std::move(reply), offset);
  }

  RemotePlace place_;
  std::function<HttpReply(HttpRequest)> send_;
  std::uint64_t end_;
  std::optional<std::uint64_t> size_;
  // The size that the server gave, which is that before decoding.
  std::optional<std::uint64_t> stated_;
  std::optional<std::string> tag_;
  std::optional<std::chrono::system_clock::time_point> modified_;
  std::uint64_t start_ = 0;
  std::string window_;
};

}  // namespace

std::unique_ptr<File> OpenRemoteFile(RemotePlace place,
                                     std::function<HttpReply(HttpRequest)> send) {
  return std::make_unique<RemoteFile>(std::move(place), std::move(send));
}

}  // namespace sureload
