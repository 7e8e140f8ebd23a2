#include "loader/pipeline/prefetcher.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>

namespace sureload {

class Prefetcher::Queue : public std::enable_shared_from_this<Queue> {
 public:
  Queue(const Dataset& dataset, SampleLoader& loader, const Options& options)
      : dataset_(dataset),
        loader_(loader),
        options_(options),
        plan_(options.plan, dataset.index.size(), options.epoch, options.position, options.order) {}

  // Starts steps until a bound is met.
  void TopUp() {
    while (true) {
      std::shared_ptr<StepJob> job;
      {
        const std::scoped_lock lock(mutex_);
        if (!HasRoom() || !HasNextStep()) return;
        job = std::make_shared<StepJob>(dataset_, loader_, plan_, next_++,
                                        options_.plan.world_size > 1);
        steps_.push_back({job});
      }
      // Naming a step's files would be most of the consumer's work.
      loader_.Post([weak = weak_from_this(), due = std::weak_ptr(job)] {
        const std::shared_ptr<StepJob> started = due.lock();
        if (!started) return;
        started->Start([weak, finished = started.get()] {
          if (const auto self = weak.lock()) self->OnDone(finished);
        });
      });
    }
  }

  std::optional<StepResult> Take(std::chrono::nanoseconds timeout) {
    TopUp();
    std::unique_lock lock(mutex_);
    if (!ready_.wait_for(lock, timeout,
                         [this] { return failure_ || (!steps_.empty() && steps_.front().done); }))
      return std::nullopt;
    if (failure_) std::rethrow_exception(failure_);
    StepResult result = std::move(steps_.front().job->result());
    steps_.pop_front();
    lock.unlock();
    TopUp();
    return result;
  }

  void Close() {
    const std::scoped_lock lock(mutex_);
    halted_ = true;
    for (const Step& step : steps_) step.job->Drop();
    steps_.clear();
  }

 private:
  struct Step {
    std::shared_ptr<StepJob> job;
    bool done = false;
  };

  // A step's size is unknown until it is read, so each is taken to be as large as the largest yet.
  [[nodiscard]] bool HasRoom() const {
    const Prefetch& bounds = dataset_.spec.prefetch;
    if (steps_.empty()) return !halted_;
    return !halted_ && largest_ > 0 && std::ssize(steps_) < bounds.batches &&
           (steps_.size() + 1) * largest_ <= bounds.bytes;
  }

  bool HasNextStep() {
    if (next_ < plan_.steps()) return true;
    // The next epoch waits for this one's reads, so that a fault is met by the step that is due
    // first.
    if (options_.order || options_.epoch >= options_.last_epoch ||
        !std::ranges::all_of(steps_, &Step::done))
      return false;
    plan_ = Plan(options_.plan, dataset_.index.size(), ++options_.epoch);
    next_ = 0;
    return plan_.steps() > 0;
  }

  void OnDone(StepJob* finished) {
    {
      const std::scoped_lock lock(mutex_);
      largest_ = std::max({largest_, finished->result().bytes, std::uint64_t{1}});
      halted_ |= finished->result().error != nullptr;
      for (Step& step : steps_) step.done |= step.job.get() == finished;
    }
    ready_.notify_one();
    try {
      TopUp();
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      failure_ = std::current_exception();
      ready_.notify_one();
    }
  }

  const Dataset& dataset_;
  SampleLoader& loader_;
  Options options_;
  std::mutex mutex_;
  std::condition_variable ready_;
  Plan plan_;
  std::int64_t next_ = 0;
  std::deque<Step> steps_;
  std::uint64_t largest_ = 0;
  bool halted_ = false;
  std::exception_ptr failure_;
};

Prefetcher::Prefetcher(const Dataset& dataset, SampleLoader& loader, const Options& options)
    : queue_(std::make_shared<Queue>(dataset, loader, options)) {}

Prefetcher::~Prefetcher() { queue_->Close(); }

std::optional<StepResult> Prefetcher::Take(std::chrono::nanoseconds timeout) {
  return queue_->Take(timeout);
}

}  // namespace sureload
