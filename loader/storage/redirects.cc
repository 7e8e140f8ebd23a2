#include "loader/storage/redirects.h"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "sureload/errors.h"
#include "values/text.h"

namespace sureload {
namespace {

constexpr int kMostRedirects = 8;

// Signed addresses seldom say how long they last, but they fail once they have expired.
std::chrono::seconds LifetimeOf(const HttpReply& redirect) {
  std::int64_t seconds = redirect.status == 301 || redirect.status == 308 ? 86400 : 300;
  const std::string control = Lower(redirect.Header("cache-control"));
  for (const std::string_view each : Split(control, ',')) {
    const std::string_view rule = Trim(each);
    if (rule == "no-store" || rule == "no-cache") return {};
    if (rule.starts_with("max-age=")) seconds = ParseInteger(rule.substr(8)).value_or(0);
  }
  return std::chrono::seconds(std::clamp<std::int64_t>(seconds, 0, 86400));
}

}  // namespace

std::string OriginOf(const std::string& url) {
  return Lower(url.substr(0, url.find_first_of("/?#", url.find("://") + 3)));
}

const std::string& TargetOf(const HttpReply& redirect, const std::string& first,
                            const std::string& url, int hops) {
  const std::string next = OriginOf(redirect.location);
  if (hops == kMostRedirects)
    throw OutageError(fmt::format("{} is redirected over {} times", first, hops));
  if (!next.starts_with("https://") &&
      !(next.starts_with("http://") && OriginOf(url).starts_with("http://")))
    throw OutageError(fmt::format("{} is redirected to a less safe protocol", first));
  return redirect.location;
}

class Redirects::Memory {
 public:
  // Empty if none is known.
  std::string Find(const std::string& url) {
    const std::scoped_lock lock(mutex_);
    const auto found = targets_.find(url);
    const bool valid =
        found != targets_.end() && std::chrono::steady_clock::now() < found->second.second;
    return valid ? found->second.first : "";
  }

  void Set(const std::string& url, const std::string& target, std::chrono::seconds lifetime) {
    constexpr std::size_t kMostRemembered = 16'384;
    const std::scoped_lock lock(mutex_);
    if (targets_.size() == kMostRemembered) targets_.clear();
    targets_[url] = {target, std::chrono::steady_clock::now() + lifetime};
  }

 private:
  std::mutex mutex_;
  std::unordered_map<std::string, std::pair<std::string, std::chrono::steady_clock::time_point>>
      targets_;
};

Redirects::Redirects(const std::string& root, std::string login)
    : origin_(OriginOf(root)),
      login_(std::move(login)),
      memory_(std::make_unique<PerProcess<Memory>>()) {}

Redirects::~Redirects() = default;

HttpReply Redirects::SendTo(HttpClient& client, HttpRequest request, const std::string& url) const {
  request.url = url;
  if (!login_.empty() && OriginOf(url) == origin_) request.headers.push_back(login_);
  return client.Send(request);
}

HttpReply Redirects::Send(HttpClient& client, const HttpRequest& request) {
  Memory& memory = memory_->Get();
  if (const std::string known = memory.Find(request.url); !known.empty()) {
    if (!request.past_caches) {
      HttpReply reply = SendTo(client, request, known);
      if (reply.status < 300 || reply.status == 416) return reply;
    }
    memory.Set(request.url, "", {});
  }
  std::string url = request.url;
  std::chrono::seconds lifetime = std::chrono::seconds::max();
  for (int hops = 0;; ++hops) {
    HttpReply reply = SendTo(client, request, url);
    if (reply.location.empty()) {
      if (hops > 0 && reply.status < 300) memory.Set(request.url, url, lifetime);
      return reply;
    }
    lifetime = std::min(lifetime, LifetimeOf(reply));
    url = TargetOf(reply, request.url, url, hops);
  }
}

}  // namespace sureload
