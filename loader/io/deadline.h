#pragma once

#include <fmt/format.h>

#include <atomic>
#include <chrono>
#include <future>
#include <string>
#include <system_error>
#include <thread>

#include "loader/io/read_context.h"
#include "os/cpus.h"
#include "sureload/errors.h"
#include "sureload/spec.h"

namespace sureload {

/// Gives what `call` returns or throws. It runs on a thread of its own, which is abandoned after
/// ten times `io.timeout` with no progress (a folder may hold millions of names), so it must own
/// all that it touches. Throws OutageError then, saying `what` hung.
template <typename Call>
auto WithDeadline(const Io& io, const std::string& what, Call call) {
  std::packaged_task<decltype(call())()> task(std::move(call));
  auto result = task.get_future();
  const auto progressed = std::make_shared<std::atomic<bool>>();
  std::thread thread;
  try {
    thread = std::thread([task = std::move(task), weak = std::weak_ptr(progressed)]() mutable {
      BecomeWorkerThread("sureload-list");
      const ReadContext context([&weak] {
        const auto flag = weak.lock();
        if (flag) *flag = true;
        return flag != nullptr;
      });
      task();
    });
  } catch (const std::system_error& error) {
    throw OutageError(fmt::format("cannot start a thread for {}: {}", what, error.what()));
  }
  while (result.wait_for(std::chrono::duration<double>(10 * io.timeout)) !=
         std::future_status::ready) {
    if (progressed->exchange(false)) continue;
    thread.detach();
    throw OutageError(
        fmt::format("{} took over {} s, ten times io.timeout; the storage seems to be down", what,
                    10 * io.timeout));
  }
  thread.join();
  return result.get();
}

}  // namespace sureload
