#include "loader/storage/throttle_backoff.h"

#include <fmt/core.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <random>
#include <thread>

#include "loader/io/read_context.h"
#include "loader/io/storage_error.h"
#include "sureload/errors.h"

namespace sureload {
namespace {

using Moment = std::chrono::steady_clock::time_point;
using Duration = std::chrono::duration<double>;

Moment Now() { return std::chrono::steady_clock::now(); }

// 501 and 505 say that the server cannot do this at all.
bool MeansBusy(int status) {
  return status == 408 || status == 429 || (status >= 500 && status != 501 && status != 505);
}

void RequireWanted() {
  if (!ReadContext::NoteProgress()) throw GivenUp();
}

// Ranks that were throttled together must not come back together.
void Pause(const Io& io, int retry, double asked) {
  thread_local std::minstd_rand random(std::random_device{}());
  const Duration longest = Backoff({.backoff = std::max(io.backoff, 0.001)}, std::min(retry, 30));
  const Duration pause = longest * std::uniform_real_distribution(0.5, 1.0)(random) +
                         Duration(std::clamp(asked, 0.0, 60.0));
  for (const Moment start = Now(); Now() - start < pause; RequireWanted())
    std::this_thread::sleep_for(std::min<Duration>(pause - (Now() - start), ReadContext::kBeat));
}

}  // namespace

// Bounds the requests in flight as TCP does its window: the bound falls by a share at each round of
// failures, and rises slowly with each answer.
class ThrottleBackoff::Gate {
 public:
  explicit Gate(int most) : most_(most), limit_(most) {}

  // Returns when the request began.
  Moment Enter() {
    std::unique_lock lock(mutex_);
    while (!room_.wait_for(lock, ReadContext::kBeat, [this] { return in_flight_ + 1 <= limit_; })) {
      lock.unlock();
      RequireWanted();
      lock.lock();
    }
    ++in_flight_;
    return Now();
  }

  // Returns since when the server has given nobody an answer.
  Moment Leave(Moment began, bool answered) {
    const std::scoped_lock lock(mutex_);
    const Moment now = Now();
    if (answered) {
      limit_ = std::min(limit_ + kRise, most_);
    } else if (began > lowered_) {
      limit_ = std::max(std::min<double>(limit_, in_flight_) * kFall, std::min(kLeast, most_));
      lowered_ = now;
    }
    // After a long rest, an old failure says nothing.
    if (answered || began - last_ > kLongestPause) silent_since_ = now;
    last_ = now;
    --in_flight_;
    room_.notify_one();
    return silent_since_;
  }

 private:
  static constexpr double kRise = 0.2;
  static constexpr double kFall = 0.7;
  static constexpr double kLeast = 4;
  static constexpr std::chrono::seconds kLongestPause{75};

  std::mutex mutex_;
  std::condition_variable room_;
  double most_;
  double limit_;
  int in_flight_ = 0;
  Moment lowered_ = Now();
  Moment last_ = lowered_ - 2 * kLongestPause;
  Moment silent_since_;
};

ThrottleBackoff::ThrottleBackoff(Io io, std::string root)
    : io_(std::move(io)), root_(std::move(root)), gate_(std::make_unique<PerProcess<Gate>>()) {}

ThrottleBackoff::~ThrottleBackoff() = default;

HttpReply ThrottleBackoff::Send(const std::string& path,
                                const std::function<HttpReply(bool again)>& send,
                                const std::function<bool()>& serves_another) {
  Gate& gate = gate_->Get(io_.concurrency);
  std::optional<Moment> failing_since;
  for (int retry = 0;; ++retry) {
    const Moment began = gate.Enter();
    HttpReply reply;
    std::string trouble;
    try {
      reply = send(retry > 0);
      has_answered_ = true;
      if (MeansBusy(reply.status)) trouble = fmt::format("the server answered {}", reply.status);
    } catch (const std::exception& error) {
      const auto* failure = dynamic_cast<const std::system_error*>(&error);
      if (failure == nullptr || failure->code().value() != EIO || !has_answered_) {
        gate.Leave(began, true);
        throw;
      }
      trouble = error.what();
    }
    const Moment silent_since = gate.Leave(began, trouble.empty());
    if (trouble.empty()) return reply;
    ReadContext::NoteTrouble(trouble);
    if (!failing_since) failing_since = Now();
    // Requests that begin late in an outage need not each wait it out anew.
    const Duration lasted = Now() - std::min(silent_since, *failing_since);
    if (lasted.count() >= io_.patience && retry >= io_.retries) {
      const std::string failure = fmt::format("{} has failed for {:.0f} s (io.patience): {}", path,
                                              lasted.count(), trouble);
      // Earlier answers prove nothing, since the server may have ended just after them.
      if (serves_another && serves_another())
        throw OutageError(failure + "; if only this file does, exclude it");
      throw OutageError(
          fmt::format("{} seems to be down, since {}; is it still up?", root_, failure));
    }
    Pause(io_, retry, reply.retry_after);
  }
}

}  // namespace sureload
