#include "loader/pipeline/cache/sample_cache.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>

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
  // A voter must show its files as they are, and not as the leading steps left them.
  if (!sample.voter) sample.cached = cache_->PartsOf(sample);
  const auto parts = std::make_shared<std::vector<CachedPart>>(sample.cached);
  for (CachedPart& part : *parts) {
    if (measure_ && part.key != 0) part.use = CacheUse::kFill;
  }
  const auto work = [cache = cache_, parts, key = sample.key, wanted = std::move(wanted),
                     measure = measure_] {
    if (!measure && !wanted.expired()) cache->Recall(*parts, key);
  };
  const auto then = [this, &sample, parts](bool well) {
    if (sample.voter) return;
    if (well) sample.cached = std::move(*parts);
    SpareFiles(sample);
    for (std::size_t file = 0; file < sample.files.size(); ++file) {
      if (sample.files[file].spared) CompareBeforeSparing(sample, file);
    }
  };
  Run(work, urgent, then, done);
}

// It is a read like any other, so a file that is absent, or hangs, fares as it would with no cache.
void SampleCache::CompareBeforeSparing(Sample& sample, std::size_t file) const {
  std::vector<DecodedCache::EntryKey> entries;
  for (const CachedPart& part : sample.cached) {
    if (part.file == file && !cache_->IsCurrent(part.key))
      entries.push_back({part.field, part.key});
  }
  if (entries.empty()) return;
  sample.files[file].spared = false;
  FileRead& read = sample.files[file].read;
  // Any later try is for the bytes themselves.
  read.survey = [cache = cache_, path = read.path, entries = std::move(entries),
                 asked = std::make_shared<std::atomic<bool>>()] {
    return !asked->exchange(true) && cache->MatchesSource(path, entries) ? Take::kNothing
                                                                         : Take::kWhole;
  };
}

void SampleCache::SpareUnchangedFiles(Sample& sample) {
  for (Sample::FileState& file : sample.files) {
    if (file.read.taken != Take::kNothing) continue;
    file.spared = true;
    file.read.taken = Take::kWhole;
    file.read.reads = 0;
  }
}

// For the entries whose files have just been read, and have matched the manifest.
std::vector<DecodedCache::Stamped> SampleCache::TakeStamps(Sample& sample) const {
  std::vector<DecodedCache::Stamped> stamps;
  for (const CachedPart& part : sample.cached) {
    const Sample::FileState& file = sample.files[part.file];
    if (!part.entry || file.spared || !file.read.verified() || cache_->IsCurrent(part.key) ||
        (part.use != CacheUse::kHit && part.head.empty()))
      continue;
    cache_->NoteCurrent(part.key);
    if (file.read.stamp != 0) stamps.push_back({{part.field, part.key}, file.read.stamp});
  }
  // The sample comes by here again once they are stored.
  for (Sample::FileState& file : sample.files) file.read.stamp = 0;
  return stamps;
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
    if (read.expected) part.room += PackSet::RoomFor(0);
    fresh.push_back(part);
  }
  std::vector<DecodedCache::Stamped> stamps = TakeStamps(sample);
  if (!cache_->filling()) fresh.clear();
  if ((fresh.empty() && stamps.empty()) || measure_ || cache_->failed()) return false;
  const auto then = [this](bool) {
    if (!cache_->full()) return;
    Warn(
        fmt::format("the cache {} is full at {}. It keeps what it has, and the other files are "
                    "decoded in each epoch; `sureload cache` says how much room all would need",
                    cache_->folder().path(), ByteCount(dataset_.spec.cache.bytes)));
  };
  Run([cache = cache_, fresh = std::move(fresh),
       stamps = std::move(stamps)] { cache->Store(fresh, stamps); },
      true, then, done);
  return true;
}

}  // namespace sureload
