#include "loader/watch/watcher.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <thread>

#include "codecs/file_name.h"
#include "loader/io/outage.h"
#include "loader/watch/awaited_read.h"
#include "os/file_lock.h"

namespace sureload {
namespace {

constexpr std::size_t kMostRemembered = 10'000;

std::pair<std::string, int> KindOf(const std::string& path, std::uint64_t size) {
  return {EndingOf(path), std::bit_width(size) / 2};
}

}  // namespace

void FileActivity::Begin(std::int64_t new_slot) {
  slot = new_slot;
  waiting_for = -1;
  length = 0;
  RestartClock();
}

void FileActivity::RestartClock() {
  since =
      std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

Watcher::Watcher(Options options)
    : options_(std::move(options)),
      memory_(std::make_shared<ReadMemory>(options_.samples, options_.memory_descriptor)) {
  began_ = FileClock();
}

Reader& Watcher::reader() {
  std::call_once(started_, [this] {
    reader_.emplace(
        Reader::Options{.file_system = LocalFileSystem(), .io = options_.io, .memory = memory_});
  });
  return *reader_;
}

bool Watcher::IsData(const std::string& absolute_path) const {
  constexpr auto kSystem = std::to_array<std::string_view>(
      {"/proc/", "/sys/", "/dev/", "/etc/", "/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/",
       "/usr/share/", "/usr/local/lib/"});
  constexpr auto kEndings = std::to_array<std::string_view>(
      {"py", "pyc", "so", "ttf", "otf", "ttc", "lock", "db-wal", "db-shm", "db-journal"});
  if (std::ranges::count(kEndings, EndingOf(absolute_path)) > 0) return false;
  const auto holds = [&](std::string_view folder) { return absolute_path.starts_with(folder); };
  const bool elsewhere =
      std::ranges::none_of(kSystem, holds) && std::ranges::none_of(options_.not_data, holds);
  return elsewhere || holds("/dev/shm/") ||
         (options_.manifest && options_.manifest->PlainlyLists(absolute_path));
}

bool Watcher::Keeps(Reason reason) const { return std::ranges::count(options_.kept, reason) > 0; }

void Watcher::ExtendTime() const {
  if (options_.activity != nullptr && options_.activity->since != 0)
    options_.activity->RestartClock();
}

bool Watcher::IsAlwaysReadWhole(const std::string& path) {
  const std::string ending = EndingOf(path);
  return ending == "jpg" || ending == "jpeg" || ending == "png";
}

bool Watcher::IsReadWhole(const std::string& path, std::uint64_t size) {
  // A wrong guess about a file of up to this size costs little.
  constexpr std::uint64_t kLargestGuess = 8 << 20;
  if (IsAlwaysReadWhole(path)) return true;
  const auto kind = KindOf(path, size);
  const std::scoped_lock lock(mutex_);
  const auto known = read_whole_.find(kind);
  return known != read_whole_.end() ? known->second : size <= kLargestGuess;
}

void Watcher::NoteUse(const std::string& path, std::uint64_t size, std::uint64_t bytes_read) {
  const std::scoped_lock lock(mutex_);
  if (read_whole_.size() == kMostRemembered) read_whole_.clear();
  read_whole_[KindOf(path, size)] = bytes_read >= size / 2;
}

std::optional<Fault> Watcher::KnownFault(std::uint64_t key) {
  const std::scoped_lock lock(mutex_);
  const auto known = faults_.find(key);
  return known == faults_.end() ? std::nullopt : std::optional(known->second);
}

void Watcher::NoteFault(std::uint64_t key, const Fault& fault) {
  const std::scoped_lock lock(mutex_);
  if (faults_.size() == kMostRemembered) faults_.clear();
  faults_[key] = fault;
}

void Watcher::NoteGood(const std::string& path, std::chrono::nanoseconds changed) {
  // A scratch file's folder may well be empty later.
  if (changed >= began_) return;
  const std::scoped_lock lock(mutex_);
  last_good_ = path;
}

void Watcher::RequireStorage(const std::string& path) {
  std::string root;
  if (options_.manifest && options_.manifest->PlainlyLists(path)) {
    root = options_.manifest->root();
  } else if (const std::scoped_lock lock(mutex_); !last_good_.empty()) {
    root = SharedFolder(path, last_good_);
  }
  if (root.empty()) return;
  AwaitedRead probe({path});
  probe.ProbeRoot(reader(), root);
  probe.AwaitToTheEnd();
}

// A lock on one byte of the memory's file.
std::shared_ptr<void> Watcher::Claim(std::uint64_t key) const {
  const int descriptor = options_.memory_descriptor;
  while (!ClaimByte(descriptor, key >> 2)) {
    ExtendTime();
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return {memory_.get(), [=](void*) { ReleaseByte(descriptor, key >> 2); }};
}

}  // namespace sureload
