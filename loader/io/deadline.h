#pragma once

#include <fmt/format.h>

#include <chrono>
#include <future>
#include <string>
#include <system_error>
#include <thread>

#include "os/cpus.h"
#include "sureload/errors.h"
#include "sureload/spec.h"

namespace sureload {

/// Gives what `call` returns or throws. It runs on a thread of its own, which is abandoned after
/// ten times `io.timeout` (a folder may hold millions of names), so it must own all that it
/// touches. Throws OutageError then, saying `what` hung.
template <typename Call>
auto WithDeadline(const Io& io, const std::string& what, Call call) {
  std::packaged_task<decltype(call())()> task(std::move(call));
  auto result = task.get_future();
  std::thread thread;
  try {
    thread = std::thread([task = std::move(task)]() mutable {
      BecomeWorkerThread("sureload-list");
      task();
    });
  } catch (const std::system_error& error) {
    throw OutageError(fmt::format("cannot start a thread for {}: {}", what, error.what()));
  }
  if (result.wait_for(std::chrono::duration<double>(10 * io.timeout)) !=
      std::future_status::ready) {
    thread.detach();
    throw OutageError(
        fmt::format("{} took over {} s, ten times io.timeout; the storage seems to be down", what,
                    10 * io.timeout));
  }
  thread.join();
  return result.get();
}

}  // namespace sureload
