#include "loader/storage/http_client.h"

#include <curl/curl.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <mutex>

#include "loader/io/read_context.h"
#include "loader/io/storage_error.h"
#include "os/optional_library.h"
#include "sureload/errors.h"
#include "values/text.h"

namespace sureload {
namespace {

struct Curl {
  Curl() { library.Find<decltype(curl_global_init)>("curl_global_init")(CURL_GLOBAL_DEFAULT); }

  SharedLibrary library{
      {"libcurl.so.4", "libcurl-gnutls.so.4"}, "remote storage needs libcurl", "libcurl4"};
  decltype(&curl_easy_init) init = library.Find<decltype(curl_easy_init)>("curl_easy_init");
  decltype(&curl_easy_reset) reset = library.Find<decltype(curl_easy_reset)>("curl_easy_reset");
  decltype(&curl_easy_setopt) set = library.Find<decltype(curl_easy_setopt)>("curl_easy_setopt");
  decltype(&curl_easy_perform) perform =
      library.Find<decltype(curl_easy_perform)>("curl_easy_perform");
  decltype(&curl_easy_getinfo) get = library.Find<decltype(curl_easy_getinfo)>("curl_easy_getinfo");
  decltype(&curl_easy_cleanup) cleanup =
      library.Find<decltype(curl_easy_cleanup)>("curl_easy_cleanup");
  decltype(&curl_easy_strerror) describe =
      library.Find<decltype(curl_easy_strerror)>("curl_easy_strerror");
  decltype(&curl_getdate) date = library.Find<decltype(curl_getdate)>("curl_getdate");
};

const Curl& Library() { return OptionalLibrary<Curl>(); }

using Handle = std::unique_ptr<CURL, decltype(&curl_easy_cleanup)>;

// What libcurl's callbacks fill in. No exception may pass through them.
struct Transfer {
  const HttpRequest& request;
  HttpReply reply;
  bool out_of_memory = false;
  bool given_up = false;

  void TakeHeader(std::string_view line) {
    // A proxy's headers come before those of the reply.
    if (line.starts_with("HTTP/")) {
      reply.headers.clear();
      reply.open_ended = line.starts_with("HTTP/1");
    }
    const std::size_t colon = line.find(':');
    if (colon != std::string_view::npos)
      reply.headers[Lower(line.substr(0, colon))] = Trim(line.substr(colon + 1));
  }

  void TakeBody(std::string_view bytes) {
    const std::uint64_t stated =
        reply.body.empty()
            ? std::max<std::int64_t>(ParseInteger(reply.Header("content-length")).value_or(0), 0)
            : 0;
    reply.cut = std::max(stated, reply.body.size() + bytes.size()) > request.most_bytes;
    if (reply.cut) return;
    reply.body.reserve(stated);
    // A trickle is no progress, or a read could last for ever.
    constexpr std::size_t kProgress = 64 << 10;
    if ((reply.body.size() + bytes.size()) / kProgress > reply.body.size() / kProgress)
      given_up = !ReadContext::NoteProgress();
    reply.body += bytes;
  }

  template <void (Transfer::*kTake)(std::string_view)>
  static std::size_t Callback(char* data, std::size_t /*one*/, std::size_t size, void* context) {
    auto& self = *static_cast<Transfer*>(context);
    try {
      (self.*kTake)({data, size});
    } catch (const std::bad_alloc&) {
      self.out_of_memory = true;
    }
    return self.out_of_memory || self.given_up || self.reply.cut ? 0 : size;
  }
};

void Configure(CURL* handle, const HttpRequest& request, double timeout, Transfer& transfer) {
  const auto set = [&](CURLoption option, auto value) {
    if (const CURLcode code = Library().set(handle, option, value); code != CURLE_OK)
      throw OutageError(fmt::format("libcurl refuses the option {}, so it may be too old: {}",
                                    static_cast<int>(option), Library().describe(code)));
  };
  const auto seconds = static_cast<long>(std::ceil(timeout)) + 1;
  set(CURLOPT_URL, request.url.c_str());
  set(CURLOPT_PATH_AS_IS, 1L);
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_USERAGENT, "sureload/" SURELOAD_VERSION);
  set(CURLOPT_BUFFERSIZE, 1L << 17);
  // The reader gives up first. These free the thread that it abandoned.
  set(CURLOPT_CONNECTTIMEOUT, seconds);
  set(CURLOPT_LOW_SPEED_TIME, seconds);
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_FRESH_CONNECT, request.new_connection ? 1L : 0L);
  set(CURLOPT_NOBODY, request.head ? 1L : 0L);
  if (request.range)
    set(CURLOPT_RANGE,
        fmt::format("{}-{}", request.range->first, request.range->first + request.range->second - 1)
            .c_str());
  if (!request.authorities.empty()) set(CURLOPT_CAINFO, request.authorities.c_str());
  set(CURLOPT_HEADERFUNCTION, &Transfer::Callback<&Transfer::TakeHeader>);
  set(CURLOPT_WRITEFUNCTION, &Transfer::Callback<&Transfer::TakeBody>);
  set(CURLOPT_HEADERDATA, &transfer);
  set(CURLOPT_WRITEDATA, &transfer);
}

[[noreturn]] void Fail(CURLcode code, CURL* handle) {
  const std::string cause = Library().describe(code);
  if (code == CURLE_OUT_OF_MEMORY) throw std::bad_alloc();
  if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE)
    throw OutageError(
        fmt::format("the server's TLS certificate cannot be verified ({}); name a private "
                    "authority's in SSL_CERT_FILE",
                    cause));
  long system = 0;
  Library().get(handle, CURLINFO_OS_ERRNO, &system);
  throw StorageError(MeansExhausted(static_cast<int>(system)) ? static_cast<int>(system) : EIO,
                     cause);
}

void ReadTimes(HttpReply& reply) {
  const auto date = [&](std::string_view name) {
    return Library().date(reply.Header(name).c_str(), nullptr);
  };
  if (const std::time_t time = date("last-modified"); time > 0 && time < (std::int64_t{1} << 33))
    reply.modified = std::chrono::system_clock::from_time_t(time);
  if (!reply.headers.contains("retry-after")) return;
  reply.retry_after = static_cast<double>(
      ParseInteger(reply.Header("retry-after")).value_or(date("retry-after") - std::time(nullptr)));
}

}  // namespace

// Each idle handle keeps its connection open.
struct HttpClient::Pool {
  std::mutex mutex;
  std::vector<Handle> idle;
};

HttpClient::HttpClient(double timeout)
    : timeout_(timeout), pool_(std::make_unique<PerProcess<Pool>>()) {
  Library();
}

HttpClient::~HttpClient() = default;

HttpReply HttpClient::Send(const HttpRequest& request) {
  const Curl& curl = Library();
  Pool& pool = pool_->Get();
  Handle handle(nullptr, curl.cleanup);
  if (const std::scoped_lock lock(pool.mutex); !pool.idle.empty()) {
    handle = std::move(pool.idle.back());
    pool.idle.pop_back();
  }
  if (!handle) handle.reset(curl.init());
  if (!handle) throw std::bad_alloc();

  Transfer transfer{request};
  Configure(handle.get(), request, timeout_, transfer);
  std::vector<std::string> lines = request.headers;
  if (request.past_caches) lines.emplace_back("Cache-Control: no-cache");
  std::vector<curl_slist> headers(lines.size());
  for (std::size_t i = 0; i < lines.size(); ++i)
    headers[i] = {lines[i].data(), i + 1 < lines.size() ? &headers[i + 1] : nullptr};
  if (!headers.empty()) curl.set(handle.get(), CURLOPT_HTTPHEADER, headers.data());
  const CURLcode code = curl.perform(handle.get());
  if (transfer.out_of_memory) throw std::bad_alloc();
  if (transfer.given_up) throw GivenUp();
  if (code != CURLE_OK && !transfer.reply.cut) Fail(code, handle.get());
  long status = 0;
  curl.get(handle.get(), CURLINFO_RESPONSE_CODE, &status);
  transfer.reply.status = static_cast<int>(status);
  if (const char* location = nullptr;
      curl.get(handle.get(), CURLINFO_REDIRECT_URL, &location) == CURLE_OK && location != nullptr)
    transfer.reply.location = location;
  ReadTimes(transfer.reply);
  if (ParseInteger(transfer.reply.Header("content-length")) ||
      Lower(transfer.reply.Header("transfer-encoding")).ends_with("chunked"))
    transfer.reply.open_ended = false;

  curl.reset(handle.get());
  const std::scoped_lock lock(pool.mutex);
  pool.idle.push_back(std::move(handle));
  return std::move(transfer.reply);
}

std::string PercentEncode(std::string_view text, std::string_view keep) {
  constexpr std::string_view kUnreserved =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~";
  std::string encoded;
  for (const char c : text) {
    if (kUnreserved.find(c) != std::string_view::npos || keep.find(c) != std::string_view::npos) {
      encoded += c;
    } else {
      encoded += fmt::format("%{:02X}", static_cast<unsigned char>(c));
    }
  }
  return encoded;
}

}  // namespace sureload
