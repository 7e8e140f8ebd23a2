#include "loader/pipeline/cache/sample_cache.h"

#include <fmt/core.h>

#include <algorithm>

#include "sureload/errors.h"
#include "values/text.h"

namespace sureload {
namespace {

// Has the entries stand for the files that no field needs the bytes of.
void SpareFiles(Sample& sample) {
  for (Sample::FileState& file : sample.files) file.spared = file.read.reads == 0;
  for (const CachedPart& part : sample.cached) {
    Sample::FileState& file = sample.files[part.file];
    file.spared &= part.use == CacheUse::kHit;
    if (part.damaged && !file.read.earlier_fault)
      file.read.earlier_fault = {Reason::kChecksum, "had a damaged entry in the decoded cache"};
  }
}

}  // namespace

SampleCache::SampleCache(const Dataset& dataset, Reader& reader, bool measure)
    : dataset_(dataset),
      reader_(reader),
      measure_(measure),
      cache_(std::make_shared<DecodedCache>(dataset)) {}

void SampleCache::Warn(const std::string& warning) const {
  dataset_.cache_warning.Raise(0, warning);
}

void SampleCache::Run(std::function<void()> work, bool urgent, std::function<void(bool)> then,
                      const Reader::Done& done) const {
  const auto end = [this, then = std::move(then), done](const std::exception_ptr& error,
                                                        bool late) {
    try {
      try {
        if (error) std::rethrow_exception(error);
      } catch (const OutageError& unwritable) {
        cache_->NoteFailure();
        Warn(fmt::format("{}. It takes no more entries in this run", unwritable.what()));
      }
      then(!error && !late);
    } catch (...) {
      return done(std::current_exception());
    }
    done(nullptr);
  };
  const auto late = [this, end](int) {
    cache_->Abandon();
    Warn(fmt::format("the cache {} did not answer within {} s (io.timeout), and is not used again",
                     cache_->folder().path(), dataset_.spec.io.timeout));
    end(nullptr, true);
  };
  reader_.Run(
      {std::move(work), [end](const std::exception_ptr& error) { end(error, false); }, late},
      urgent);
}

void SampleCache::Recall(Sample& sample, bool urgent, std::weak_ptr<const void> wanted,
                         const Reader::Done& done) const {
  sample.cached = cache_->PartsOf(sample);
  const auto parts = std::make_shared<std::vector<CachedPart>>(sample.cached);
  for (CachedPart& part : *parts) {
    if (measure_ && part.key != 0) part.use = CacheUse::kFill;
  }
  const auto work = [cache = cache_, parts, key = sample.key, wanted = std::move(wanted),
                     measure = measure_] {
    if (!measure && !wanted.expired()) cache->Recall(*parts, key);
  };
  const auto then = [&sample, parts](bool well) {
    if (well) sample.cached = std::move(*parts);
    SpareFiles(sample);
  };
  Run(work, urgent, then, done);
}

void SampleCache::Distrust(Sample& sample, std::size_t file) {
  for (CachedPart& part : sample.cached) {
    if (part.file != file || part.use != CacheUse::kHit) continue;
    part.use = CacheUse::kMiss;
    part.entry.reset();
  }
}

bool SampleCache::DoubtSparedFiles(Sample& sample) {
  bool any = false;
  for (const CachedPart& part : sample.cached) {
    Sample::FileState& file = sample.files[part.file];
    if (!file.spared || !file.suspicion) continue;
    FileRead& read = file.read;
    file.spared = read.settled = sample.passed() && part.entry->reads > 0;
    read.reads = file.spared ? part.entry->reads : 0;
    read.bypass = part.entry->bypass;
    read.changed = !file.spared;
    any |= read.changed;
  }
  return any;
}

bool SampleCache::Store(Sample& sample, const Reader::Done& done) const {
  std::vector<CachedPart> fresh;
  for (CachedPart& part : sample.cached) {
    if (part.use != CacheUse::kFill) continue;
    part.use = CacheUse::kMiss;
    const FileRead& read = sample.files[part.file].read;
    if (!part.entry || read.fault) continue;
    cache_->Seal(part, read);
    part.room = PackSet::RoomFor(part.head.size() + part.entry->array.bytes().size());
    fresh.push_back(part);
  }
  if (fresh.empty() || measure_ || !cache_->filling()) return false;
  const auto then = [this](bool) {
    if (!cache_->full()) return;
    Warn(
        fmt::format("the cache {} is full at {}. It keeps what it has, and the other files are "
                    "decoded in each epoch; `sureload cache` says how much room all would need",
                    cache_->folder().path(), ByteCount(dataset_.spec.cache.bytes)));
  };
  Run([cache = cache_, fresh = std::move(fresh)] { cache->Store(fresh); }, true, then, done);
  return true;
}

}  // namespace sureload
