#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <unordered_set>

#include "loader/pipeline/cache/decoded_cache.h"
#include "loader/pipeline/engine.h"
#include "sureload/errors.h"
#include "tools/command/terminal.h"
#include "tools/command/verbs.h"
#include "values/hash.h"
#include "values/random.h"
#include "values/text.h"

namespace sureload {
namespace {

constexpr std::int64_t kMeasuredSamples = 256;
constexpr std::chrono::milliseconds kCachePoll(100);

// Loads `count` samples in a shuffled order, so that any part is a fair one, until `take` says no.
void LoadSamples(const Dataset& dataset, SampleLoader& loader, std::int64_t count,
                 const std::function<bool(const Sample&)>& take) {
  SampleStream stream(dataset, loader, SampleStream::Keep::kVerdicts);
  for (std::int64_t next = 0; !StopRequest::requested();) {
    for (; next < count && !stream.full(); ++next)
      stream.Push({0, Permute(0, dataset.index.size(), next)});
    if (stream.empty()) return;
    if (const auto sample = stream.Pop(kCachePoll); sample && !take(*sample)) return;
  }
}

// Samples may share files, which are kept once.
std::int64_t CountFilesOf(const Dataset& dataset, std::size_t field) {
  std::unordered_set<std::uint64_t> files;
  for (std::int64_t id = 0; id < dataset.index.size() && !StopRequest::requested(); ++id) {
    const auto paths = dataset.index.Paths(field, id);
    for (const std::string& path : paths.ok() ? paths.value() : std::vector<std::string>())
      files.insert(Hash(path));
  }
  return std::ssize(files);
}

void SayRoomNeeded(Dataset& dataset, int threads) {
  SampleLoader loader(dataset, threads, {.cache = SampleLoader::Caching::kMeasure});
  // A missing file that a rule fills in takes the form of those in other samples.
  for (Learner learner(dataset, loader, false); !learner.Advance(kCachePoll);) {
    if (StopRequest::requested()) return;
  }
  const std::int64_t measured = std::min(kMeasuredSamples, dataset.index.size());
  std::vector<double> room(dataset.plans.size());
  std::vector<double> entries(dataset.plans.size());
  LoadSamples(dataset, loader, measured, [&](const Sample& sample) {
    for (const CachedPart& part : sample.cached) {
      room[part.field] += static_cast<double>(part.room);
      entries[part.field] += part.room > 0 ? 1 : 0;
    }
    return true;
  });
  std::uint64_t total = 0;
  std::string fields;
  for (std::size_t field = 0; field < room.size(); ++field) {
    if (entries[field] == 0) continue;
    const std::int64_t files = CountFilesOf(dataset, field);
    const auto size = static_cast<std::uint64_t>(room[field] / entries[field] * files);
    total += size;
    fields += fmt::format("\n  {}: {} for {}", dataset.plans[field].label, ByteCount(size),
                          Count(files, "file"));
  }
  if (StopRequest::requested()) return;
  const LocalCache& cache = dataset.spec.cache;
  PrintLine(Printable(fmt::format("Judging by {}, the cache needs about {}:{}",
                                  Count(measured, "sample"), ByteCount(total), fields)));
  PrintLine(Printable(fmt::format(
      "cache.bytes is {}, which holds {}. The disk of {} has {} free.", ByteCount(cache.bytes),
      total <= cache.bytes ? "all of it" : fmt::format("about {}%", 100 * cache.bytes / total),
      cache.path, ByteCount(std::filesystem::space(cache.path).available))));
}

}  // namespace

int RunCache(const CacheArguments& arguments) {
  Validate(LoaderOptions{.threads = arguments.threads});
  if (std::filesystem::is_directory(arguments.spec))
    throw SpecError(fmt::format("{} is a folder, but `cache` needs a spec", arguments.spec));
  Spec spec = Spec::FromFile(arguments.spec);
  if (spec.cache.store != CacheStore::kDecoded) {
    throw SpecError(fmt::format(
        "{} has no decoded cache; add `cache: {{path: FOLDER, bytes: 100GiB, store: decoded}}`",
        arguments.spec));
  }
  Dataset dataset(std::move(spec), {});
  const StopRequest stop;
  for (const std::string& warning : dataset.Warnings()) PrintNote(warning);
  SayRoomNeeded(dataset, arguments.threads);
  if (arguments.dry_run) return StopRequest::requested() ? StopRequest::exit_status() : kExitFine;

  SampleLoader loader(dataset, arguments.threads);
  const DecodedCache& cache = *loader.cache();
  ProgressBar bar(dataset.index.size(), "samples");
  std::int64_t samples = 0;
  std::int64_t rejected = 0;
  std::int64_t known = 0;
  LoadSamples(dataset, loader, dataset.index.size(), [&](const Sample& sample) {
    rejected += sample.passed() ? 0 : 1;
    known += sample.passed() && sample.outcome.reads.cache_misses == 0 ? 1 : 0;
    bar.Update(++samples, rejected);
    return cache.filling();
  });
  bar.Clear();
  for (const std::string& warning : dataset.TakeWarnings()) PrintNote(warning);
  PrintLine(
      fmt::format("Went through {} of {} in {:.1f} s; {} had been cached. The cache holds {}.",
                  Count(samples), Count(dataset.index.size(), "sample"), bar.seconds(),
                  Count(known), ByteCount(cache.folder().used())));
  if (rejected > 0) {
    PrintLine(fmt::format("{} rejected, and not cached; `sureload check` says why.",
                          Count(rejected, "sample")));
  }
  if (StopRequest::requested()) return StopRequest::exit_status();
  if (cache.failed()) return kExitWrongUse;
  return rejected > 0 ? kExitBadData : kExitFine;
}

}  // namespace sureload
