#include "loader/watch/once_verifier.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <thread>

#include "loader/io/snapshot.h"
#include "loader/watch/awaited_read.h"
#include "loader/watch/watcher.h"
#include "os/file_lock.h"
#include "values/random.h"
#include "values/text.h"

namespace sureload {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::uint64_t kChunk = 4 << 20;
// To find another rank's verdict takes longer than to read a smaller file.
constexpr std::uint64_t kLeastShared = 32 << 20;

// Ends a build for other ranks with nothing to share.
struct NotRead {};

// Keeps a rank's other workers from verifying the same file meanwhile.
class WorkerClaim {
 public:
  WorkerClaim(int memory, std::uint64_t key, const std::function<void()>& waiting)
      : memory_(memory), byte_(key >> 2) {
    constexpr std::chrono::milliseconds kPause(5);
    // If the holder has been stopped, this worker verifies the file too.
    for (auto left = std::chrono::minutes(10) / kPause; left > 0 && !ClaimByte(memory_, byte_);
         --left) {
      waiting();
      std::this_thread::sleep_for(kPause);
    }
  }
  WorkerClaim(const WorkerClaim&) = delete;
  WorkerClaim& operator=(const WorkerClaim&) = delete;
  ~WorkerClaim() { ReleaseByte(memory_, byte_); }

 private:
  int memory_;
  std::uint64_t byte_;
};

}  // namespace

struct OnceVerifier::Job {
  const DataFile& file;
  const FileStatus& status;
  int descriptor;
  std::function<void()> waiting;
  mutable Clock::time_point counted = Clock::now();

  [[nodiscard]] std::uint64_t size() const { return status.st_size; }
};

// The number of ranges is under `key`, and their numbers under the keys that follow it.
std::optional<RangeSet> OnceVerifier::Recall(std::uint64_t key) {
  const ReadMemory& memory = watcher_.memory();
  const auto count = memory.FindNumber(key);
  if (!count) return std::nullopt;
  RangeSet damage;
  for (std::uint64_t i = 0; i < *count; ++i) {
    damage.Add({memory.FindNumber(Mix(key + 2 * i + 1)).value(),
                memory.FindNumber(Mix(key + 2 * i + 2)).value()});
  }
  return damage;
}

void OnceVerifier::Remember(std::uint64_t key, const RangeSet& damage) {
  ReadMemory& memory = watcher_.memory();
  std::uint64_t next = key;
  for (const ByteRange& range : damage.ranges()) {
    memory.AddNumber(Mix(++next), range.offset);
    memory.AddNumber(Mix(++next), range.length);
  }
  memory.AddNumber(key, damage.ranges().size());
}

void OnceVerifier::ShowProgress(const Job& job, std::uint64_t done) {
  constexpr std::chrono::seconds kBetweenLines(3);
  const std::scoped_lock lock(mutex_);
  const Clock::time_point now = Clock::now();
  unshown_ += now - std::exchange(job.counted, now);
  if (unshown_ < kBetweenLines) return;
  unshown_ = {};
  const std::string line = fmt::format(
      "sureload: verifying {} ({}) before its use; {} done in all\n", PrintableLine(job.file.path),
      ByteCount(job.size()), ByteCount(bytes_done_ + done));
  std::fputs(line.c_str(), stderr);
}

// Returns false if there are no block checksums after all.
bool OnceVerifier::ReadBlocks(const Job& job, Verdict& verdict) {
  std::optional<BlockSums> sums = watcher_.BlocksOf(job.file);
  if (!sums) return false;
  // The end of a file of another size is damaged, even if there is nothing to read.
  if (!sums->Verify(job.size(), {}, job.size(), nullptr, verdict.damage)) return false;
  const std::uint64_t end = std::min(job.size(), sums->size());
  for (std::uint64_t offset = 0; offset < end; offset += kChunk) {
    const ByteRange chunk = {offset, std::min(kChunk, end - offset)};
    const auto read_chunk = [&] {
      AwaitedRead read({.path = job.file.path, .parts = {chunk}, .blocks = sums});
      read.Read(watcher_.reader(), nullptr, Take::kRanges, job.descriptor,
                StatusOf(job.descriptor).value_or(job.status));
      read.AwaitToTheEnd(job.waiting);
      job.waiting();
      ShowProgress(job, offset);
      return std::move(read.file());
    };
    const FileRead read = read_chunk();
    if (!read.arrived) {
      verdict.failure = read.AsFinding(Event::kRejected, read.fault.value());
      verdict.written_to = read.written_to;
      return true;
    }
    if (!read.blocks) return false;
    for (const ByteRange& range : read.damage.ranges()) verdict.damage.Add(range);
    if (read.fault || !read.earlier_fault) continue;
    // A map shows the cached pages, which stay wrong if they could not be evicted.
    if (const FileRead again = read_chunk(); again.earlier_fault && again.earlier_fault->range) {
      verdict.damage.Add(chunk);
    } else if (!verdict.recovery) {
      verdict.recovery = read.AsFinding(Event::kRecovered, *read.earlier_fault);
    }
  }
  return true;
}

void OnceVerifier::Read(const Job& job, Verdict& verdict) {
  if (!ReadBlocks(job, verdict)) {
    verdict = {};
    AwaitedRead whole({.path = job.file.path, .expected = job.file.expected()});
    whole.Read(watcher_.reader(), nullptr, Take::kStream, job.descriptor, job.status);
    whole.AwaitToTheEnd([&] {
      job.waiting();
      ShowProgress(job, 0);
    });
    const FileRead& read = whole.file();
    if (!read.arrived) {
      verdict.failure = read.AsFinding(Event::kRejected, read.fault.value());
      verdict.written_to = read.written_to;
    } else if (read.fault) {
      verdict.damage.Add({0, std::max(job.size(), read.expected->size)});
    } else if (read.earlier_fault) {
      verdict.recovery = read.AsFinding(Event::kRecovered, *read.earlier_fault);
    }
  }
  const std::scoped_lock lock(mutex_);
  bytes_done_ += job.size();
}

void OnceVerifier::ReadOrAskOtherRanks(const Job& job, Verdict& verdict) try {
  // Each holds a descriptor. The ranks go through their files at about the same time.
  constexpr std::size_t kMostPublished = 64;
  Flat<ByteRange> ranges;
  const auto build = [&] {
    Read(job, verdict);
    if (verdict.failure) throw NotRead();
    ranges.edit() = verdict.damage.ranges();
  };
  BuildOnce(
      fmt::format("verdict {} {}", IdentityOfFile(job.file.path), job.file.expected()->hash), build,
      [&](Snapshot& snapshot) { snapshot(ranges); }, job.waiting);
  for (const ByteRange& range : ranges) verdict.damage.Add(range);
  const std::scoped_lock lock(mutex_);
  if (published_.size() == kMostPublished) published_.pop_front();
  published_.push_back(std::move(ranges));
} catch (const NotRead&) {
  return;
}

OnceVerifier::Verdict OnceVerifier::Verify(const DataFile& file, const FileStatus& status,
                                           int descriptor, const std::function<void()>& waiting) {
  // Once the program can store into the file, a second look could tell nothing.
  const std::uint64_t key = ReadMemory::KeyOf(
      file.place.name, status.st_ino,
      watcher_.own_writes().HasWritableMap(status) ? "verified" : "verified " + VersionOf(status));
  if (auto damage = Recall(key)) return {*damage};
  const Job job{file, status, descriptor, [&] {
                  watcher_.ExtendTime();
                  if (waiting) waiting();
                }};
  const WorkerClaim claim(watcher_.options().memory_descriptor, key, job.waiting);
  if (auto damage = Recall(key)) return {*damage};
  Verdict verdict;
  job.size() < kLeastShared ? Read(job, verdict) : ReadOrAskOtherRanks(job, verdict);
  if (!verdict.failure) Remember(key, verdict.damage);
  return verdict;
}

std::optional<OnceVerifier::Verdict> OnceVerifier::VerifyMap(const DataFile& file,
                                                             const FileStatus& status,
                                                             int descriptor, const FileMap& map,
                                                             const std::function<void()>& waiting) {
  const bool writes = map.writes();
  // A database keeps its table of readers so, and changes it at each transaction.
  const bool shared_state = writes && descriptor >= 0 && IsLocked(descriptor);
  OwnWrites& own = watcher_.own_writes();
  if (writes) own.NoteWritableMap(status);
  const auto guard_maps = [&](const RangeSet& damage) {
    watcher_.NoteChecked(file);
    watcher_.maps().SetDamage(file.path, status, file.expected()->size, damage);
  };
  if (shared_state || own.WasReplaced(file, status)) {
    guard_maps({});
    return std::nullopt;
  }
  Verdict verdict = Verify(file, status, descriptor, waiting);
  if (verdict.written_to && own.MayExplain(file, status, -1)) return std::nullopt;
  if (!verdict.damage.empty()) {
    verdict.damage =
        own.UnexplainedInMap(file, status, verdict.damage, watcher_.BlocksOf(file).has_value());
    if (verdict.damage.empty()) {
      guard_maps({});
      return std::nullopt;
    }
    // To touch a page that the file has lost would kill the process.
    if (std::cmp_less(status.st_size, file.expected()->size) &&
        std::cmp_greater(map.offset + map.length, status.st_size)) {
      verdict.failure = {.path = file.path,
                         .fault = DescribeDamage({}, status.st_size, file.expected()->size),
                         .reads = 2};
    }
  }
  guard_maps(verdict.damage);
  return verdict;
}

OnceVerifier::StandingMaps OnceVerifier::VerifyMaps(const std::function<void()>& waiting) {
  StandingMaps found;
  if (!watcher_.options().manifest) return found;
  // By path, so that all ranks go in one order. Each stands for all maps of its file.
  std::map<std::string, FileMap> files;
  // A library has several maps in a row.
  std::string no_data;
  for (const FileMap& map : FileMaps()) {
    if (map.path == no_data || !watcher_.IsData(map.path)) {
      no_data = map.path;
      continue;
    }
    FileMap& all = files.try_emplace(map.path, FileMap{.inode = map.inode}).first->second;
    all.length = std::max(all.length, map.offset + map.length);
    if (map.writes()) std::tie(all.shared, all.protection) = std::pair(true, map.protection);
  }
  // One look through the descriptors for each of thousands of files would take long.
  const DescriptorsByFile descriptors = ReadableDescriptors();
  for (const auto& [path, mapped] : files) {
    const auto status = StatusOf(path);
    const auto file = status && status->st_ino == mapped.inode
                          ? watcher_.LocateOpenFile(path, *status)
                          : std::nullopt;
    if (!file || !file->expected()) continue;
    const auto open = descriptors.find({status->st_dev, status->st_ino});
    const auto verdict =
        VerifyMap(*file, *status, open == descriptors.end() ? -1 : open->second, mapped, waiting);
    if (!verdict) continue;
    ++found.files;
    for (const auto& finding : {verdict->failure, verdict->recovery}) {
      if (finding) found.findings.push_back(*finding);
    }
  }
  return found;
}

}  // namespace sureload
