#include "loader/pipeline/sample_loader.h"

#include <algorithm>
#include <atomic>
#include <utility>
// <utility> must come first for Boost 1.74.
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <deque>
#include <mutex>
#include <thread>

#include "codecs/file_name.h"
#include "loader/pipeline/cache/file_copier.h"
#include "loader/pipeline/cache/sample_cache.h"
#include "loader/pipeline/evaluate.h"
#include "loader/pipeline/stages/map_stage.h"
#include "loader/spec/validate.h"
#include "os/cpus.h"

namespace sureload {

class SampleLoader::Impl {
 public:
  Impl(const Dataset& dataset, int threads, const Options& options) : dataset_(dataset) {
    const Spec& spec = dataset.spec;
    for (std::size_t i = 0; i < spec.fields.size(); ++i) {
      nothing_to_decode_ &=
          (dataset.plans[i].decoding.in_place || PathPatterns(spec.fields[i]).empty()) &&
          spec.fields[i].check.custom.empty() && !dataset.augmentation.Moves(spec.fields[i]);
    }
    const bool caches = spec.cache.store == CacheStore::kDecoded &&
                        options.cache != Caching::kIgnore && !dataset.scan;
    reader_.emplace(Reader::Options{dataset.storage.file_system, spec.root, spec.io, spec.limits,
                                    threads, options.hash_all || caches, dataset.memory,
                                    dataset.seek_file, dataset.make_block_sums,
                                    caches || dataset.storage.copies});
    if (caches) cache_.emplace(dataset, *reader_, options.cache == Caching::kMeasure);
    if (dataset.storage.copies) copier_.emplace(dataset, *reader_);
    try {
      for (int i = 0; i < threads; ++i) {
        threads_.emplace_back([this] {
          BecomeWorkerThread("sureload-decode");
          pool_.run();
        });
      }
    } catch (...) {
      Stop();
      throw;
    }
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  void Stop() {
    {
      const std::scoped_lock lock(lifetime_->mutex);
      lifetime_->alive = false;
    }
    pool_.stop();
    for (std::thread& thread : threads_) thread.join();
    reader_->Stop();
  }

  void Load(Request request) {
    const auto job = std::make_shared<Job>(std::move(request));
    // The cache goes by checksums, so what the manifest lacks is read before it is asked.
    if (ReadFiles(job, cache_.has_value())) cache_ && !job->error ? Recall(job) : Queue(job);
  }

  void Post(std::function<void()> work) {
    {
      const std::scoped_lock lock(mutex_);
      posted_.push_back(std::move(work));
    }
    boost::asio::post(pool_, [this] { RunNext(); });
  }

  [[nodiscard]] const DecodedCache* cache() const { return cache_ ? &cache_->cache() : nullptr; }
  [[nodiscard]] int threads() const { return static_cast<int>(threads_.size()); }
  [[nodiscard]] std::chrono::nanoseconds busy() const { return std::chrono::nanoseconds(busy_); }

 private:
  struct Job {
    explicit Job(Request given) : request(std::move(given)) {}

    Request request;
    std::mutex mutex;
    // Under that mutex: reads that have yet to end, and the first exception.
    std::ptrdiff_t pending = 0;
    std::exception_ptr error;
    bool recalled = false;
    bool evaluated = false;
    bool copied = false;
    MapStage map;
    std::optional<MapResult> mapped;
  };

  // Calls of the user's function may end after the loader has.
  struct Lifetime {
    std::mutex mutex;
    bool alive = true;
  };

  void Map(const std::shared_ptr<Job>& job) {
    MapTask task = job->map.TaskFor(job->request.sample);
    task.wanted = job->request.wanted;
    task.done = [this, job, lifetime = lifetime_](MapResult result) {
      const std::scoped_lock lock(lifetime->mutex);
      job->mapped = std::move(result);
      if (lifetime->alive) Queue(job);
    };
    dataset_.map->queue.Push(std::move(task), job->request.urgent);
  }

  // Raw values need only a scan, which costs less than moving them to another CPU's cache would.
  [[nodiscard]] bool NeedsNoDecoding(const Job& job) const {
    const auto plain = [](const Sample::FileState& file) {
      return file.read.reads == 1 && !file.read.fault && !NamesCompressedFile(file.read.path);
    };
    return nothing_to_decode_ && !job.error && std::ranges::all_of(job.request.sample.files, plain);
  }

  // Reads the files that are still wanted. Returns true if that is over, and nothing will arrive.
  bool ReadFiles(const std::shared_ptr<Job>& job, bool only_unlisted) {
    std::vector<Sample::FileState>& files = job->request.sample.files;
    const auto due = [only_unlisted](const Sample::FileState& file) {
      return file.read.reads == 0 && !file.spared && !(only_unlisted && file.read.expected);
    };
    job->pending = std::ranges::count_if(files, due) + 1;
    for (Sample::FileState& file : files) {
      if (!due(file)) continue;
      file.read.wanted = job->request.wanted;
      reader_->Read(file.read, job->request.urgent || job->recalled, Arrival(job));
    }
    return CountDown(*job, nullptr);
  }

  Reader::Done Arrival(const std::shared_ptr<Job>& job) {
    return [this, job](const std::exception_ptr& error) {
      if (!CountDown(*job, error)) return;
      if (cache_ && !job->recalled && !job->error) return Recall(job);
      NeedsNoDecoding(*job) ? Run(job) : Queue(job);
    };
  }

  void Recall(const std::shared_ptr<Job>& job) {
    job->recalled = true;
    Request& request = job->request;
    const auto then = [this, job](const std::exception_ptr& error) {
      job->error = error;
      if (job->request.wanted.expired() || (!error && !ReadFiles(job, false))) return;
      // Entries are best used by the CPU that has just read them.
      const auto hit = [](const CachedPart& part) { return part.use == CacheUse::kHit; };
      const std::vector<CachedPart>& parts = job->request.sample.cached;
      !parts.empty() && std::ranges::all_of(parts, hit) ? Run(job) : Queue(job);
    };
    const bool begun = std::ranges::any_of(
        request.sample.files, [](const Sample::FileState& file) { return file.read.reads > 0; });
    cache_->Recall(request.sample, request.urgent || begun, request.wanted, then);
  }

  // Returns whether that was the job's last read.
  static bool CountDown(Job& job, const std::exception_ptr& error) {
    const std::scoped_lock lock(job.mutex);
    if (!job.error) job.error = error;
    return --job.pending == 0;
  }

  void Queue(const std::shared_ptr<Job>& job) {
    {
      const std::scoped_lock lock(mutex_);
      ready_.insert(job->request.urgent || job->evaluated ? ready_.begin() : ready_.end(), job);
    }
    boost::asio::post(pool_, [this] { RunNext(); });
  }

  void RunNext() {
    std::unique_lock lock(mutex_);
    if (!posted_.empty()) {
      const std::function<void()> work = std::move(posted_.front());
      posted_.pop_front();
      lock.unlock();
      return work();
    }
    const std::shared_ptr<Job> next = std::move(ready_.front());
    ready_.pop_front();
    lock.unlock();
    Run(next);
  }

  void Run(const std::shared_ptr<Job>& job) {
    if (job->request.wanted.expired()) return;
    const auto start = std::chrono::steady_clock::now();
    std::exception_ptr error = job->error;
    bool finished = true;
    try {
      finished = error || Advance(job);
    } catch (...) {
      error = std::current_exception();
    }
    if (finished) job->request.done(job->request.sample, error);
    busy_ += std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count();
  }

  // Returns whether a cache has the sample for now. This comes before the user's function, which
  // may write to the arrays. If that fails, the read past the cache removes the copies again.
  bool Store(const std::shared_ptr<Job>& job) {
    if (!cache_ && !copier_) return false;
    const auto stored = [this, job](const std::exception_ptr& error) {
      job->error = error;
      Queue(job);
    };
    Sample& sample = job->request.sample;
    if (cache_) return cache_->Store(sample, stored);
    return !std::exchange(job->copied, true) && copier_->Keep(sample, stored);
  }

  // Returns whether the sample is finished; if not, some of its files are being read again, or the
  // cache or the user's function has it.
  bool Advance(const std::shared_ptr<Job>& job) {
    Sample& sample = job->request.sample;
    bool changed = !std::exchange(job->evaluated, true);
    if (changed && cache_) SampleCache::SpareUnchangedFiles(sample);
    for (std::size_t file = 0; file < sample.files.size(); ++file) {
      if (!std::exchange(sample.files[file].read.changed, false)) continue;
      changed = true;
      SampleCache::Distrust(sample, file);
    }
    if (changed) Evaluate(dataset_, sample);
    if (auto result = std::exchange(job->mapped, std::nullopt))
      job->map.Judge(dataset_, std::move(*result), sample);
    if (SampleCache::DoubtSparedFiles(sample)) {
      if (ReadFiles(job, false)) Queue(job);
      return false;
    }
    std::vector<Sample::FileState*> suspects;
    for (Sample::FileState& file : sample.files) {
      if (file.suspicion && !file.read.settled) suspects.push_back(&file);
    }
    if (suspects.empty() && sample.passed() && Store(job)) return false;
    if (suspects.empty() && job->map.IsDue(dataset_, sample)) {
      Map(job);
      return false;
    }
    if (suspects.empty()) {
      Conclude(dataset_, sample);
      for (const Sample::FileState& file : sample.files) {
        if (sample.passed()) reader_->Remember(file.read, file.whole());
      }
      return true;
    }
    job->pending = std::ssize(suspects);
    for (Sample::FileState* file : suspects)
      reader_->Reread(file->read, file->suspicion.value(), Arrival(job));
    return false;
  }

  const Dataset& dataset_;
  bool nothing_to_decode_ = true;
  std::shared_ptr<Lifetime> lifetime_ = std::make_shared<Lifetime>();
  std::mutex mutex_;
  std::deque<std::function<void()>> posted_;
  std::deque<std::shared_ptr<Job>> ready_;
  std::atomic<std::int64_t> busy_ = 0;
  boost::asio::io_context pool_;
  boost::asio::executor_work_guard<boost::asio::io_context::executor_type> keep_running_ =
      boost::asio::make_work_guard(pool_);
  std::vector<std::thread> threads_;
  std::optional<Reader> reader_;
  std::optional<SampleCache> cache_;
  std::optional<FileCopier> copier_;
};

SampleLoader::SampleLoader(const Dataset& dataset, int threads, const Options& options)
    : impl_(std::make_unique<Impl>(dataset, threads > 0 ? threads : UsableCpus(), options)) {}

// Callbacks call Load, so they must have ended before `impl_` begins to be destroyed.
SampleLoader::~SampleLoader() { impl_->Stop(); }

void SampleLoader::Load(Request request) { impl_->Load(std::move(request)); }
void SampleLoader::Post(std::function<void()> work) { impl_->Post(std::move(work)); }
const DecodedCache* SampleLoader::cache() const { return impl_->cache(); }
int SampleLoader::threads() const { return impl_->threads(); }
std::chrono::nanoseconds SampleLoader::busy() const { return impl_->busy(); }

}  // namespace sureload
