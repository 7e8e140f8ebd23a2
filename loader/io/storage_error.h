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
  StorageError(int code, const std::string& message, std::optional<Reason> reason = {})
      : std::system_error(code, std::generic_category()), message_(message), reason_(reason) {}

  [[nodiscard]] const char* what() const noexcept override { return message_.what(); }

  /// The reason, if `error` blames the bytes and not the way to them.
  static std::optional<Reason> ReasonOf(const std::system_error& error) {
    const auto* ours = dynamic_cast<const StorageError*>(&error);
    return ours != nullptr ? ours->reason_ : std::nullopt;
  }

 private:
  // Unlike a string, it is copied without throwing.
  std::runtime_error message_;
  std::optional<Reason> reason_;
};

/// Stores that do not let us list their files answer so for one that is absent.
class Forbidden : public StorageError {
 public:
  Forbidden() : StorageError(ENOENT, "the server answered 403") {}
};

/// Nobody waits for the read any more.
class GivenUp : public StorageError {
 public:
  GivenUp() : StorageError(ECANCELED, "the read was given up") {}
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
      std::this_thread::sleep_for(Backoff(io, retry));
    }
  }
}

}  // namespace sureload
