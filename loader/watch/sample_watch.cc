#include "loader/watch/sample_watch.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <system_error>

#include "codecs/examine.h"
#include "codecs/file_name.h"
#include "codecs/registry.h"
#include "loader/io/outage.h"
#include "loader/io/retry.h"
#include "values/hash.h"

namespace sureload {
namespace {

namespace fs = std::filesystem;

// "" if there is none.
std::string PathOf(int descriptor) {
  std::error_code ignored;
  return fs::read_symlink(fmt::format("/proc/self/fd/{}", descriptor), ignored);
}

std::string Absolute(int directory, std::string_view name) {
  if (name.starts_with('/')) return std::string(name);
  std::error_code ignored;
  return fmt::format("{}/{}",
                     directory == AT_FDCWD ? fs::current_path(ignored).string() : PathOf(directory),
                     name);
}

// Closing any descriptor of such a file would drop the locks that SQLite holds on it.
bool NamesDatabase(std::string_view path) {
  const std::string ending = EndingOf(path);
  return ending == "db" || ending.starts_with("sqlite") || ending == "gpkg" || ending == "mbtiles";
}

Finding About(const std::string& name, const FileRead& read, Event event, const Fault& fault) {
  Finding finding{
      .event = event, .path = name, .fault = fault, .reads = read.reads, .bypass = read.bypass};
  if (event == Event::kKept) finding.action = Action::kKeep;
  return finding;
}

}  // namespace

SampleWatch::SampleWatch(std::shared_ptr<Watcher> watcher, std::shared_ptr<SampleWatch> earlier,
                         bool last)
    : watcher_(std::move(watcher)), earlier_(std::move(earlier)), last_(last) {}

// Nothing may be thrown through a library's C code, so Finish throws it.
template <typename Work>
void SampleWatch::Guarded(Work work) {
  try {
    work();
  } catch (const std::exception&) {
    const std::scoped_lock lock(mutex_);
    ++clock_;
    if (!error_) error_ = std::current_exception();
  }
}

SampleWatch::Entry& SampleWatch::EntryFor(const std::string& name, const std::string& path) {
  Entry*& entry = by_path_[path];
  if (entry == nullptr) entry = entries_.emplace_back(std::make_unique<Entry>(name, path)).get();
  entry->last_use = ++clock_;
  return *entry;
}

void SampleWatch::Announce(Entry& entry) {
  FileActivity* activity = watcher_->options().activity;
  if (activity == nullptr || entry.place >= 0 ||
      activity->length + entry.name.size() >= activity->paths.size())
    return;
  entry.place = activity->length;
  std::copy_n(entry.name.c_str(), entry.name.size() + 1, activity->paths.begin() + entry.place);
  activity->length += static_cast<std::int32_t>(entry.name.size()) + 1;
}

std::shared_ptr<WatchedFile> SampleWatch::StartWatching(const std::string& path, bool anew) {
  if (earlier_ && !anew) {
    const auto known = earlier_->by_path_.find(path);
    auto file = known == earlier_->by_path_.end() ? nullptr : known->second->file;
    if (file && file->checked() && file->regular() && !file->fault() && !file->lost_bytes())
      return file;
  }
  const auto& manifest = watcher_->options().manifest;
  const auto place = manifest ? manifest->Find(path) : ManifestLocator::Place{};
  if (place.outside) {
    const std::scoped_lock lock(mutex_);
    if (outcome_.outsider.empty()) outcome_.outsider = path;
  }
  return std::make_shared<WatchedFile>(watcher_, path, place.entry);
}

Admission SampleWatch::AdmitData(const std::string& name, const std::string& path, int flags,
                                 bool by_interpreter) {
  FileActivity* activity = watcher_->options().activity;
  std::unique_lock lock(mutex_);
  if (finished_) return {};
  // The file that is to be written may have been lent under another name.
  if (lent_ && ((flags & O_ACCMODE) != O_RDONLY || (flags & O_TRUNC) != 0)) {
    for (const auto& other : entries_) {
      const std::unique_lock own(other->mutex, std::try_to_lock);
      if (own && other->file) other->file->RecallLoan();
    }
  }
  Entry& entry = EntryFor(name, path);
  entry.want = std::max(entry.want, by_interpreter ? Want::kAskedFor : Want::kOpened);
  if (NamesDatabase(path)) return {};
  // What a sample writes is its own, even where it mends a cache of its own that way.
  entry.written |= (flags & (O_CREAT | O_TRUNC)) != 0 || (flags & O_ACCMODE) == O_WRONLY;
  if (entry.written) return {};
  Announce(entry);
  if (activity != nullptr) activity->waiting_for = entry.place;
  lock.unlock();

  const std::scoped_lock own(entry.mutex);
  // A file that was absent may have been fetched since, and a pipe gives one descriptor an open.
  if (!entry.file ||
      (entry.file->checked() && (!entry.file->regular() || entry.file->Outdated()))) {
    auto file = StartWatching(path, entry.file != nullptr);
    const std::scoped_lock again(mutex_);
    entry.file = std::move(file);
  }
  const Admission admission = entry.file->Admit(flags, by_interpreter);
  if (entry.file->loan() != nullptr) lent_ = true;
  if (activity != nullptr) activity->waiting_for = -1;
  return admission;
}

Admission SampleWatch::Admit(int directory, const char* path, int flags, bool by_interpreter) {
  Admission admission{.error = EIO};
  Guarded([&] {
    const std::string absolute = Absolute(directory, path);
    const bool data =
        *path != '\0' && (flags & (O_DIRECTORY | O_PATH)) == 0 && watcher_->IsData(absolute);
    admission =
        data ? AdmitData(directory == AT_FDCWD ? path : absolute, absolute, flags, by_interpreter)
             : Admission{};
    const std::scoped_lock lock(mutex_);
    by_descriptor_.clear();
  });
  return admission;
}

void SampleWatch::NoteAbsent(const char* path, bool by_interpreter) {
  Guarded([&] {
    const std::string absolute = Absolute(AT_FDCWD, path);
    if (!watcher_->IsData(absolute)) return;
    const std::scoped_lock lock(mutex_);
    if (finished_) return;
    Entry& entry = EntryFor(path, absolute);
    entry.absent = true;
    if (by_interpreter && !EndingOf(absolute).empty())
      entry.want = std::max(entry.want, Want::kAskedFor);
  });
}

SampleWatch::Entry* SampleWatch::Identify(int descriptor) {
  const auto status = StatusOf(descriptor);
  if (!status || !S_ISREG(status->st_mode)) return nullptr;
  for (auto entry = entries_.rbegin(); entry != entries_.rend(); ++entry) {
    // A file that another thread is checking may still be told by its path.
    const std::unique_lock own((*entry)->mutex, std::try_to_lock);
    if (own && (*entry)->file && (*entry)->file->Is(*status)) return entry->get();
  }
  std::string path = PathOf(descriptor);
  constexpr std::string_view kDeleted = " (deleted)";
  if (path.starts_with(Copy::kLinkPrefix)) {
    path = path.substr(Copy::kLinkPrefix.size(),
                       path.size() - Copy::kLinkPrefix.size() - kDeleted.size());
  }
  if (!path.starts_with('/') || path.ends_with(kDeleted) || !watcher_->IsData(path)) return nullptr;
  Entry& entry = EntryFor(path, path);
  entry.unseen = true;
  Announce(entry);
  return &entry;
}

std::optional<std::size_t> SampleWatch::Serve(int descriptor, std::span<std::byte> out,
                                              std::optional<std::int64_t> offset) {
  // Its number says nothing, since we do not hear of every close.
  const auto status = lent_ ? StatusOf(descriptor) : std::nullopt;
  if (!status) return std::nullopt;
  const std::scoped_lock lock(mutex_);
  for (std::size_t i = entries_.size(); i > 0 && !finished_; --i) {
    Entry& entry = *entries_[i - 1];
    // Where another thread has the file, EndLoan finds this read wanting.
    const std::unique_lock own(entry.mutex, std::try_to_lock);
    Loan* loan = own && entry.file && !entry.written ? entry.file->loan() : nullptr;
    if (loan == nullptr || !entry.file->Is(*status)) continue;
    const auto count = loan->Serve(descriptor, out, offset);
    entry.last_use = ++clock_;
    entry.bytes_read += count.value_or(0);
    return count;
  }
  return std::nullopt;
}

void SampleWatch::NoteRead(int descriptor, std::uint64_t bytes, int error) {
  Guarded([&] {
    const std::scoped_lock lock(mutex_);
    if (finished_) return;
    auto [known, added] = by_descriptor_.try_emplace(descriptor);
    // The number may have been closed and given to a socket since.
    if (added || error != 0) known->second = Identify(descriptor);
    Entry* entry = known->second;
    if (entry == nullptr) return;
    entry->last_use = ++clock_;
    entry->bytes_read += bytes;
    if (error != 0 && error != EINTR && error != EAGAIN && error != EBADF && MayPass(error))
      entry->read_error = error;
  });
}

void SampleWatch::Reveal(int descriptor, bool only_if_contended) {
  Guarded([&] {
    const std::scoped_lock lock(mutex_);
    for (const auto& entry : entries_) {
      const std::unique_lock own(entry->mutex, std::try_to_lock);
      if (own && entry->file) entry->file->Reveal(descriptor, only_if_contended);
    }
  });
}

std::optional<Finding> SampleWatch::ExamineImage(const Array& bytes) {
  if (!IsImage(bytes.bytes())) return std::nullopt;
  const std::uint64_t hash = Hash(bytes.bytes());
  std::string source;
  {
    const std::scoped_lock lock(mutex_);
    ++clock_;
    for (const auto& entry : entries_) {
      const std::unique_lock own(entry->mutex, std::try_to_lock);
      const WatchedFile* file = own ? entry->file.get() : nullptr;
      if (file == nullptr || !file->checked() || file->read().hash != hash) continue;
      if (file->examined() || file->kept()) return std::nullopt;
      source = entry->name;
    }
  }
  const std::uint64_t key = ReadMemory::KeyOf(Hex(hash), bytes.size(), "in memory");
  const Examination examination =
      watcher_->memory().Find(key) ? Examination{true} : Examine(bytes, "");
  if (examination.fault) {
    Finding finding{.path = source, .fault = *examination.fault};
    if (source.empty()) finding.fault.message += ", in an image that was decoded from memory";
    return finding;
  }
  if (examination.known) watcher_->memory().Add(key, {});
  const std::scoped_lock lock(mutex_);
  outcome_.reads.Add(false, examination.known);
  return std::nullopt;
}

bool SampleWatch::Object(Finding finding) {
  const std::scoped_lock lock(mutex_);
  ++clock_;
  const bool kept = last_ && watcher_->Keeps(finding.fault.reason);
  if (kept) std::tie(finding.event, finding.action) = std::pair(Event::kKept, Action::kKeep);
  (kept ? outcome_.findings : outcome_.verdicts).push_back(std::move(finding));
  return !kept;
}

const WatchedFile* SampleWatch::Find(const std::string& name) {
  std::unique_lock lock(mutex_);
  const auto found =
      std::ranges::find_if(entries_, [&](const auto& each) { return each->name == name; });
  if (found == entries_.end()) return nullptr;
  Entry& entry = **found;
  lock.unlock();
  const std::scoped_lock own(entry.mutex);
  return entry.file && entry.file->checked() && entry.file->regular() ? entry.file.get() : nullptr;
}

bool SampleWatch::HasExamined(const std::string& name) {
  const WatchedFile* file = Find(name);
  return file != nullptr && (file->examined() || file->kept()) &&
         file->read().taken == Take::kWhole;
}

std::optional<std::uint64_t> SampleWatch::SizeOf(const std::string& name) {
  const WatchedFile* file = Find(name);
  return file != nullptr ? std::optional(file->size()) : std::nullopt;
}

std::vector<std::string> SampleWatch::UsedSince(std::int64_t time) {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> names;
  for (const auto& entry : entries_) {
    if (entry->last_use > time) names.push_back(entry->name);
  }
  return names;
}

void SampleWatch::Report(Entry& entry, Outcome& outcome) {
  const WatchedFile* file = entry.file && entry.file->checked() ? entry.file.get() : nullptr;
  const std::optional<Fault> fault = file != nullptr ? file->fault() : std::nullopt;
  if (entry.read_error != 0) {
    const std::string cause = std::generic_category().message(entry.read_error);
    outcome.verdicts.push_back({.path = entry.name,
                                .fault = {Reason::kUnreadable, "cannot be read: " + cause},
                                .reads = 1});
  }
  if (fault ? fault->reason == Reason::kMissing
            : file == nullptr && entry.absent && !entry.unseen) {
    const auto& manifest = watcher_->options().manifest;
    const bool listed = file != nullptr ? file->read().expected.has_value()
                                        : manifest && manifest->Find(entry.path).entry;
    outcome.absent.push_back({entry.name, entry.want});
    if (listed) {
      outcome.verdicts.push_back({.path = entry.name,
                                  .fault = {Reason::kMissing, "does not exist"},
                                  .reads = file != nullptr ? file->read().reads : 1});
    }
    return;
  }
  if (file == nullptr ? !entry.unseen : !fault && !file->regular()) return;
  outcome.files.push_back(entry.name);
  if (file == nullptr) return outcome.reads.Add(false, false);
  const FileRead& read = file->read();
  if (fault && !file->kept())
    return outcome.verdicts.push_back(About(entry.name, read, Event::kRejected, *fault));
  outcome.reads.Add(file->verified(), file->examined());
  if (const auto& kept = fault ? fault : read.doubt) {
    outcome.findings.push_back(About(entry.name, read, Event::kKept, *kept));
  } else if (read.earlier_fault) {
    outcome.findings.push_back(About(entry.name, read, Event::kRecovered, *read.earlier_fault));
  }
  if (file->size() > Watcher::kSmallFile && entry.read_error == 0)
    watcher_->NoteUse(entry.path, file->size(), entry.bytes_read);
}

SampleWatch::Outcome SampleWatch::Finish() {
  {
    const std::scoped_lock lock(mutex_);
    finished_ = true;
    if (error_) std::rethrow_exception(error_);
  }
  Outcome outcome;
  for (const auto& entry : entries_) {
    const std::scoped_lock own(entry->mutex);
    if (entry->file && !entry->written && !entry->file->EndLoan()) entry->read_error = ESTALE;
    if (!entry->written) Report(*entry, outcome);
    if (entry->file) entry->file->RevealToKeptHandles();
    // A second try's bytes may yet have to tell which file is to blame.
    if (entry->file && !earlier_) entry->file->Release();
  }
  const std::scoped_lock lock(mutex_);
  earlier_.reset();
  std::ranges::move(outcome_.findings, std::back_inserter(outcome.findings));
  std::ranges::move(outcome_.verdicts, std::back_inserter(outcome.verdicts));
  outcome.reads.examined += outcome_.reads.examined;
  outcome.reads.unverified += outcome_.reads.unverified;
  const auto outside = by_path_.find(outcome_.outsider);
  if (outside != by_path_.end() && std::ranges::count(outcome.files, outside->second->name) > 0)
    outcome.outsider = outcome_.outsider;
  return outcome;
}

void SampleWatch::Remember() {
  for (const auto& entry : entries_) {
    if (entry->file && !entry->written) entry->file->Remember();
  }
}

std::vector<Finding> SampleWatch::Doubt(const Fault& symptom) {
  std::vector<Finding> recovered;
  bool probed = false;
  for (const auto& entry : entries_) {
    if (entry->written || NamesDatabase(entry->path)) continue;
    const std::scoped_lock own(entry->mutex);
    if (!entry->file && entry->unseen) entry->file = StartWatching(entry->path);
    if (entry->file && entry->file->Doubt(symptom)) {
      const FileRead& read = entry->file->read();
      recovered.push_back(About(entry->name, read, Event::kRecovered, *read.earlier_fault));
    }
    const auto& fault = entry->file ? entry->file->fault() : std::nullopt;
    const bool failed = fault ? MayBeOutage(fault->reason) : entry->absent && !entry->file;
    if (failed && entry->want != Want::kLookedFor && !std::exchange(probed, true))
      watcher_->RequireStorage(entry->path);
  }
  return recovered;
}

}  // namespace sureload
