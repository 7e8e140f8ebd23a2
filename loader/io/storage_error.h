#pragma once

#include <algorithm>
#include <chrono>
#include <optional>
#include <string>
#include <system_error>
#include <thread>

#include "loader/io/retry.h"
#include "sureload/fault.h"

namespace sureload {

/// A failure of one of our own file systems, which knows more than an errno can say.
class StorageError : public std::system_error {
 public:
  StorageError(int code, const std::string& message, std::optional<Reason> reason = {},
               double retry_after = 0)
      : std::system_error(code, std::generic_category()),
        message_(message),
        reason_(reason),
        retry_after_(retry_after) {}

  [[nodiscard]] const char* what() const noexcept override { return message_.what(); }

  /// The reason, if `error` blames the bytes and not the way to them.
  static std::optional<Reason> ReasonOf(const std::system_error& error) {
    const auto* ours = dynamic_cast<const StorageError*>(&error);
    return ours != nullptr ? ours->reason_ : std::nullopt;
  }

  /// How long the server asked us to wait, up to a minute.
  static std::chrono::nanoseconds WaitAskedBy(const std::system_error& error) {
    const auto* ours = dynamic_cast<const StorageError*>(&error);
    return std::chrono::duration_cast<std::chrono::nanoseconds>(std::chrono::duration<double>(
        ours != nullptr ? std::clamp(ours->retry_after_, 0.0, 60.0) : 0));
  }

 private:
  // Unlike a string, it is copied without throwing.
  std::runtime_error message_;
  std::optional<Reason> reason_;
  double retry_after_;
};

/// Calls `call` until it stops throwing errors that may pass, sleeping between tries. Only for
/// start-up, where a thread may sleep.
template <typename Call>
auto WithRetries(const Io& io, Call call) {
  for (int retry = 0;; ++retry) {
    try {
      return call();
    } catch (const std::system_error& error) {
      if (retry == io.retries || !MayPass(error.code().value())) throw;
      std::this_thread::sleep_for(std::max(Backoff(io, retry), StorageError::WaitAskedBy(error)));
    }
  }
}

}  // namespace sureload
