#include "loader/watch/watcher.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <chrono>

#include "codecs/file_name.h"
#include "loader/io/outage.h"
#include "loader/watch/awaited_read.h"
#include "os/fork.h"
#include "os/local_file_system.h"
#include "os/open_files.h"

namespace sureload {
namespace {

constexpr std::size_t kMostRemembered = 4096;

std::pair<std::string, int> KindOf(const std::string& path, std::uint64_t size) {
  return {EndingOf(path), std::bit_width(size) / 2};
}

std::uint64_t KeyOfCheckedEnding(std::string_view path) {
  return ReadMemory::KeyOf(EndingOf(path), 0, "checked");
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
      memory_(std::make_shared<ReadMemory>(kRememberedSamples, options_.memory_descriptor)),
      blocks_(options_.manifest
                  ? std::make_shared<BlockFile>(BlockPathOf(options_.manifest->manifest_path()))
                  : nullptr) {}

std::shared_ptr<Watcher> Watcher::Make(Options options) {
  auto watcher = MakeSharedInProcess<Watcher>(std::move(options));
  if (watcher->options_.manifest) ListenToWrites(watcher);
  return watcher;
}

Reader& Watcher::reader() {
  std::call_once(starting_, [this] {
    reader_.emplace(Reader::Options{
        .file_system = LockSparingFileSystem(), .io = options_.io, .memory = memory_});
    started_ = true;
  });
  return *reader_;
}

std::optional<BlockSums> Watcher::BlocksOf(const DataFile& file) const {
  return file.expected() ? BlockSums::Listed(blocks_, *file.expected()) : std::nullopt;
}

std::string Watcher::TakeWarning() const { return blocks_ ? blocks_->TakeWarning() : ""; }

bool Watcher::IsData(const std::string& absolute_path) const {
  constexpr auto kSystem = std::to_array<std::string_view>(
      {"/proc/", "/sys/", "/dev/", "/etc/", "/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/",
       "/usr/share/", "/usr/local/lib/"});
  // Python writes these anew as it sees fit.
  if (absolute_path.find("/__pycache__/") != std::string::npos) return false;
  const auto holds = [&](std::string_view folder) { return absolute_path.starts_with(folder); };
  const bool elsewhere =
      std::ranges::none_of(kSystem, holds) && std::ranges::none_of(options_.not_data, holds);
  return elsewhere || holds("/dev/shm/") ||
         (options_.manifest && options_.manifest->PlainlyLists(absolute_path));
}

DataFile Watcher::Locate(std::string absolute_path) const {
  auto place =
      options_.manifest ? options_.manifest->Find(absolute_path) : ManifestLocator::Place{};
  return {std::move(absolute_path), std::move(place)};
}

std::optional<DataFile> Watcher::LocateOpenFile(const std::string& real_path,
                                                const FileStatus& status) {
  // Each search goes through the whole manifest.
  constexpr std::uint64_t kMostSearched = 50'000'000;
  if (real_path.empty() || !IsData(real_path)) return std::nullopt;
  DataFile file = Locate(real_path);
  const auto& manifest = options_.manifest;
  if (!manifest || file.expected() || std::cmp_less(status.st_size, kLeastSizeWithBlocks) ||
      Since1970(status.st_mtim) >= began_ ||
      entries_searched_.fetch_add(manifest->manifest().size()) > kMostSearched)
    return file;
  const std::string link = manifest->FindLinkTo(status);
  return link.empty() ? file : Locate(link);
}

void Watcher::Know(const std::optional<DataFile>& file, const FileStatus& status) {
  const std::scoped_lock lock(mutex_);
  if (known_.size() == kMostRemembered) known_.clear();
  known_[{status.st_dev, status.st_ino}] = {file, Since1970(status.st_ctim)};
}

void Watcher::NoteOpened(const DataFile& file, const FileStatus& status) { Know(file, status); }

std::optional<DataFile> Watcher::Identify(int descriptor, const FileStatus& status) {
  std::optional<DataFile> file;
  {
    const std::scoped_lock lock(mutex_);
    if (const auto known = known_.find({status.st_dev, status.st_ino}); known != known_.end()) {
      if (known->second.changed == Since1970(status.st_ctim)) return known->second.file;
      file = known->second.file;
    }
  }
  // It may have been renamed since, or its inode given to another file.
  if (const auto now = file ? StatusOf(file->path) : std::nullopt; !now || !SameFile(*now, status))
    file = LocateOpenFile(PathOf(descriptor), status);
  Know(file, status);
  return file;
}

bool Watcher::Keeps(Reason reason) const { return std::ranges::count(options_.kept, reason) > 0; }

bool Watcher::HasHung(const std::string& path) { return started_ && reader_->HasHung(path); }

void Watcher::ExtendTime() const {
  if (options_.activity != nullptr && options_.activity->since != 0)
    options_.activity->RestartClock();
}

std::optional<bool> Watcher::WasReadWhole(const std::string& path, std::uint64_t size) {
  const auto kind = KindOf(path, size);
  const std::scoped_lock lock(mutex_);
  const auto known = read_whole_.find(kind);
  return known != read_whole_.end() ? std::optional(known->second) : std::nullopt;
}

void Watcher::NoteUse(const std::string& path, std::uint64_t size, bool whole) {
  const std::scoped_lock lock(mutex_);
  if (read_whole_.size() == kMostRemembered) read_whole_.clear();
  read_whole_[KindOf(path, size)] = whole;
}

void Watcher::NoteWrite(int descriptor, const FileStatus& status, ByteRange range, bool by_sample) {
  // A file that has no name is in no manifest.
  if (status.st_nlink == 0) return;
  if (const std::optional<DataFile> file = Identify(descriptor, status))
    own_writes_.NoteWrite(*file, status, range, by_sample || options_.only_verifies);
}

void Watcher::NoteChecked(const DataFile& file) {
  memory_->AddNumber(KeyOfCheckedEnding(file.place.name), 0);
}

std::vector<std::string> Watcher::UncheckedKinds() const {
  // By ending: the first file, and how many there are.
  std::map<std::string, std::pair<std::string, std::int64_t>> kinds;
  if (options_.manifest) {
    options_.manifest->manifest().ForEach([&](std::string_view path, const ManifestEntry&) {
      if (memory_->Find(KeyOfCheckedEnding(path)) || kinds.size() == kMostRemembered) return;
      ++kinds.try_emplace(EndingOf(path), path, 0).first->second.second;
    });
  }
  std::vector<std::string> words;
  for (const auto& [ending, kind] : kinds) {
    const auto& [first, count] = kind;
    words.push_back(count == 1 ? first : fmt::format("{} and {} more like it", first, count - 1));
  }
  return words;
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
  AwaitedRead probe({.path = path});
  probe.ProbeRoot(reader(), root);
  probe.AwaitToTheEnd();
}

}  // namespace sureload
