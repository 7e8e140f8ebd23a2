#include "loader/io/blocking_pool.h"

#include <algorithm>
#include <utility>
// <utility> must come first for Boost 1.74.
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <condition_variable>
#include <deque>
#include <list>
#include <mutex>
#include <thread>
#include <vector>

#include "loader/io/read_context.h"
#include "os/cpus.h"

namespace sureload {
namespace {

namespace asio = boost::asio;
using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr auto kTick = 10ms;
constexpr auto kSlowCall = 300us;
constexpr auto kShutdownGrace = 200ms;

}  // namespace

class BlockingPool::Shared : public std::enable_shared_from_this<Shared> {
 public:
  explicit Shared(const Options& options) : options_(options), limit_(options.least_in_flight) {}

  void Start() {
    control_thread_ = std::thread([this] {
      BecomeWorkerThread("sureload-timer");
      const auto guard = asio::make_work_guard(control_);
      control_.run();
    });
    try {
      const std::scoped_lock lock(mutex_);
      AddThread();
    } catch (...) {
      Stop();
      throw;
    }
  }

  void Stop() {
    std::unique_lock lock(mutex_);
    if (std::exchange(stopped_, true)) return;
    control_.stop();
    calls_.stop();
    idle_.wait_for(lock, kShutdownGrace,
                   [this] { return std::ranges::none_of(workers_, &Worker::working); });
    // Those still in `work` find the pool stopped when they return, and call nothing.
    std::vector<std::thread> threads;
    for (Worker& worker : workers_) {
      if (worker.working()) worker.thread.detach();
      if (worker.thread.joinable()) threads.push_back(std::move(worker.thread));
    }
    const std::deque<Task> dropped = std::move(queue_);
    lock.unlock();
    for (std::thread& thread : threads) thread.join();
    control_thread_.join();
  }

  void Enqueue(Task task, bool urgent) {
    const std::scoped_lock lock(mutex_);
    if (stopped_) return;
    queue_.insert(urgent ? queue_.begin() : queue_.end(), std::move(task));
    Dispatch();
    if (!std::exchange(ticking_, true)) asio::post(control_, [this] { Tick(); });
  }

  void EnqueueAfter(Task task, std::chrono::nanoseconds delay) {
    auto timer = std::make_shared<asio::steady_timer>(control_, delay);
    timer->async_wait(
        [this, timer, task = std::move(task)](const boost::system::error_code&) mutable {
          Enqueue(std::move(task), true);
        });
  }

 private:
  struct Worker {
    std::thread thread;
    // Set while `work` runs.
    Task* task = nullptr;
    Clock::time_point deadline;
    bool lost = false;

    [[nodiscard]] bool working() const { return task != nullptr && !lost; }
  };

  static Worker*& Current() {
    thread_local Worker* worker = nullptr;
    return worker;
  }

  void AddThread() {
    const auto worker = workers_.emplace(workers_.end());
    try {
      worker->thread = std::thread([self = shared_from_this(), worker] {
        BecomeWorkerThread("sureload-read");
        Current() = &*worker;
        while (self->calls_.run_one() != 0) {
          const std::scoped_lock lock(self->mutex_);
          if (!worker->lost) continue;
          self->workers_.erase(worker);
          --self->lost_;
          return;
        }
      });
    } catch (...) {
      workers_.erase(worker);
      throw;
    }
  }

  // Posts drainers until there is one for each task, or the limit is met.
  void Dispatch() {
    while (drainers_ < limit_ && starting_ < std::ssize(queue_)) {
      if (drainers_ == std::ssize(workers_) - lost_) {
        try {
          AddThread();
        } catch (const std::system_error&) {
          // The threads that exist share the work. With none, tasks fail at the next tick.
          no_thread_ = std::current_exception();
          return;
        }
      }
      ++drainers_;
      ++starting_;
      asio::post(calls_, [this] { Drain(); });
    }
  }

  void Drain() {
    Worker& worker = *Current();
    const ReadContext context([&] {
      const std::scoped_lock lock(mutex_);
      worker.deadline = Clock::now() + options_.deadline;
      return !worker.lost && !stopped_;
    });
    std::unique_lock lock(mutex_);
    --starting_;
    while (!stopped_ && !queue_.empty() && drainers_ <= limit_) {
      Task task = std::move(queue_.front());
      queue_.pop_front();
      const auto start = Clock::now();
      worker.task = &task;
      worker.deadline = start + options_.deadline;
      lock.unlock();
      const std::int64_t sleeps = ThreadSleeps();
      std::exception_ptr error;
      try {
        task.work();
      } catch (...) {
        error = std::current_exception();
      }
      const bool waited = Clock::now() - start > kSlowCall && ThreadSleeps() > sleeps;
      lock.lock();
      worker.task = nullptr;
      if (stopped_) idle_.notify_all();
      if (worker.lost || stopped_) return;
      progressed_ = true;
      limit_ =
          std::clamp(limit_ + (waited ? 2 : -1), options_.least_in_flight, options_.most_in_flight);
      Dispatch();
      lock.unlock();
      task.done(error);
      task = {};
      lock.lock();
    }
    --drainers_;
  }

  // Runs on the control thread for as long as there are tasks.
  void Tick() {
    std::vector<std::function<void(int)>> late;
    std::deque<Task> failed;
    std::unique_lock lock(mutex_);
    if (stopped_) return;
    for (Worker& worker : workers_) {
      if (!worker.working() || Clock::now() < worker.deadline) continue;
      worker.lost = true;
      worker.thread.detach();
      late.push_back(std::move(worker.task->late));
      ++lost_;
      --drainers_;
    }
    if (!std::exchange(progressed_, false) && !queue_.empty())
      limit_ = std::min(2 * limit_, options_.most_in_flight);
    Dispatch();
    if (drainers_ == 0) failed.swap(queue_);
    ticking_ = drainers_ > 0;
    if (ticking_) {
      ticker_.expires_after(kTick);
      ticker_.async_wait([this](const boost::system::error_code&) { Tick(); });
    }
    const int lost = lost_;
    const std::exception_ptr no_thread = no_thread_;
    lock.unlock();
    for (const auto& call : late) call(lost);
    for (const Task& task : failed) task.done(no_thread);
  }

  const Options options_;
  asio::io_context control_;
  asio::steady_timer ticker_{control_};
  std::thread control_thread_;
  asio::io_context calls_;
  asio::executor_work_guard<asio::io_context::executor_type> keep_running_ =
      asio::make_work_guard(calls_);

  std::mutex mutex_;
  std::condition_variable idle_;
  std::deque<Task> queue_;
  std::list<Worker> workers_;
  int limit_;
  // Handlers that take tasks off the queue, and how many of those have yet to begin.
  int drainers_ = 0;
  int starting_ = 0;
  int lost_ = 0;
  bool progressed_ = true;
  bool ticking_ = false;
  bool stopped_ = false;
  std::exception_ptr no_thread_;
};

BlockingPool::BlockingPool(const Options& options) : shared_(std::make_shared<Shared>(options)) {
  shared_->Start();
}

void BlockingPool::Stop() { shared_->Stop(); }

void BlockingPool::Run(Task task, bool urgent, std::chrono::nanoseconds delay) {
  if (delay.count() > 0) {
    shared_->EnqueueAfter(std::move(task), delay);
  } else {
    shared_->Enqueue(std::move(task), urgent);
  }
}

}  // namespace sureload
