#include "loader/watch/sample_watch.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <system_error>

#include "codecs/examine.h"
#include "codecs/file_name.h"
#include "codecs/registry.h"
#include "loader/io/outage.h"
#include "loader/log/wording.h"
#include "values/hash.h"
#include "values/text.h"

namespace sureload {
namespace {

// A sample that uses more files has the older half reported and let go.
constexpr std::size_t kMostEntries = 2048;
constexpr std::uint64_t kMostBytesDoubted = 128 << 20;

std::string Absolute(int directory, std::string_view name) {
  if (name.starts_with('/')) return std::string(name);
  std::error_code ignored;
  return fmt::format(
      "{}/{}",
      directory == AT_FDCWD ? std::filesystem::current_path(ignored).string() : PathOf(directory),
      name);
}

Finding Named(Finding finding, const std::string& name) {
  finding.path = name;
  return finding;
}

}  // namespace

SampleWatch::SampleWatch(std::shared_ptr<Watcher> watcher, const Options& options)
    : watcher_(std::move(watcher)),
      last_(options.last),
      gives_cut_files_(options.gives_cut_files),
      gives_damage_(options.gives_damage),
      on_absence_(options.on_absence),
      began_(std::chrono::system_clock::now().time_since_epoch()) {
  if (options.earlier) distrusted_ = options.earlier->distrusted_;
}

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

void SampleWatch::ReportOldest() {
  Outcome old;
  for (std::size_t i = 0; i < kMostEntries / 2; ++i) {
    const std::shared_ptr<Entry> entry = std::move(entries_.front());
    entries_.pop_front();
    const std::unique_lock own(entry->mutex, std::try_to_lock);
    if (!own) {
      entries_.push_back(entry);
      continue;
    }
    Report(*entry, true, old);
    if (entry->file && !entry->own) entry->file->Remember();
    entry->last_use = -1;
  }
  const auto let_go = [](const auto& pair) { return pair.second->last_use < 0; };
  std::erase_if(by_path_, let_go);
  std::erase_if(by_inode_, let_go);
  outcome_.reads += old.reads;
  outcome_.failed_a_read |= old.failed_a_read;
  outcome_.gave_damage |= old.gave_damage;
  for (const auto list : {&Outcome::findings, &Outcome::verdicts}) {
    if ((outcome_.*list).size() < kMostEntries)
      std::ranges::move(old.*list, std::back_inserter(outcome_.*list));
  }
}

std::shared_ptr<SampleWatch::Entry> SampleWatch::EntryFor(const std::string& name,
                                                          const std::string& path, Kin kin) {
  if (entries_.size() >= kMostEntries) ReportOldest();
  std::shared_ptr<Entry>& entry = by_path_[path];
  if (!entry) entry = entries_.emplace_back(std::make_shared<Entry>(name, path));
  entry->last_use = ++clock_;
  entry->kin = std::min(entry->kin, kin);
  return entry;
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

std::shared_ptr<WatchedFile> SampleWatch::StartWatching(DataFile file, Kin kin) {
  const auto known = distrusted_.find(file.path);
  WatchedFile::Options options{
      began_, known == distrusted_.end() ? std::nullopt : std::optional(known->second),
      gives_cut_files_ && kin == Kin::kSelf, gives_damage_};
  return std::make_shared<WatchedFile>(watcher_, std::move(file), std::move(options));
}

std::vector<std::shared_ptr<SampleWatch::Entry>> SampleWatch::Entries() {
  const std::scoped_lock lock(mutex_);
  return {entries_.begin(), entries_.end()};
}

void SampleWatch::TellOfFault(Entry& entry, Kin kin) const {
  const auto& fault = entry.file->fault();
  if (!fault || entry.file->kept()) return;
  const bool missing = fault->fault.reason == Reason::kMissing;
  if (kin != Kin::kSelf && !only_verifies() && (!missing || entry.file->file().expected()))
    ConcurrentSamples::Disturb(Named(*fault, entry.name));
  // Code that is no sample learns of a fault only by an errno, and may well hide that.
  if (!only_verifies() || missing || std::exchange(entry.told, true)) return;
  const int error = errno;
  std::fputs(Printable("sureload: " + Describe(Named(*fault, entry.name)) + "\n").c_str(), stderr);
  errno = error;
}

// What a sample writes is its own, even where it mends a cache of its own that way.
void SampleWatch::NoteReplaced(const DataFile& file, bool in_place) {
  if (watcher_->options().manifest) watcher_->own_writes().NoteReplaced(file, in_place);
  const std::string& path = file.path;
  const std::scoped_lock lock(mutex_);
  if (!only_verifies() || by_path_.contains(path)) EntryFor(path, path, Kin::kStranger)->own = true;
}

Admission SampleWatch::AdmitData(const std::string& name, const std::string& path, int flags,
                                 Caller caller) {
  DataFile data = watcher_->Locate(path);
  // Of a listed file, only what is then written counts. LMDB opens its data so, just in case.
  const bool only_writes = (flags & O_ACCMODE) == O_WRONLY;
  const bool overwrites = (flags & O_TRUNC) != 0 || ((flags & O_CREAT) != 0 && !StatusOf(path)) ||
                          (only_writes && !data.expected());
  if (overwrites) NoteReplaced(data, true);
  // These are left to the library, and their reads are checked as an older descriptor's are.
  if (overwrites || only_writes || (flags & (O_CREAT | O_DIRECT)) != 0) return {};
  if (only_verifies() && !data.expected()) return {};

  FileActivity* activity = watcher_->options().activity;
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Entry> entry = EntryFor(name, path, caller.kin);
  entry->want = std::max(entry->want, caller.interpreter ? Want::kAskedFor : Want::kOpened);
  if (entry->own && !only_verifies()) return {};
  Announce(*entry);
  if (activity != nullptr) activity->waiting_for = entry->place;
  lock.unlock();

  std::unique_lock own(entry->mutex);
  const WatchedFile* before = entry->file && entry->file->checked() ? entry->file.get() : nullptr;
  if (entry->own || (before != nullptr && (!before->regular() || before->Outdated()))) {
    // The old entry stays with the descriptors that are open. A file that was absent may have been
    // fetched since, and one that was damaged mended.
    lock.lock();
    entry->own = entry->own || !before->regular() || !before->file().expected();
    by_path_.erase(path);
    lock.unlock();
    own.unlock();
    return AdmitData(name, path, flags, caller);
  }
  if (!entry->file) {
    auto file = StartWatching(std::move(data), caller.kin);
    const std::scoped_lock again(mutex_);
    entry->file = std::move(file);
  }
  WatchedFile& file = *entry->file;
  const Admission admission = file.Open(flags, caller.interpreter);
  TellOfFault(*entry, caller.kin);
  if (activity != nullptr) activity->waiting_for = -1;
  if (!file.checked() || !file.regular()) return admission;
  if (file.size() >= kLeastSizeWithBlocks) watcher_->NoteOpened(file.file(), file.status());
  lock.lock();
  if (entry->last_use >= 0) by_inode_[{file.status().st_dev, file.status().st_ino}] = entry;
  return admission;
}

void SampleWatch::TellOfAbsence(const char* path, Caller caller) {
  if (!on_absence_ || !caller.interpreter || caller.kin != Kin::kSelf) return;
  lacked_a_file_ = true;
  on_absence_(path);
}

Admission SampleWatch::Admit(int directory, const char* path, int flags, Caller caller) {
  Admission admission{.error = EIO};
  Guarded([&] {
    const std::string absolute = Absolute(directory, path);
    const bool data =
        *path != '\0' && (flags & (O_DIRECTORY | O_PATH)) == 0 && watcher_->IsData(absolute);
    admission = data ? AdmitData(directory == AT_FDCWD ? path : absolute, absolute, flags, caller)
                     : Admission{};
    if (admission.error == ENOENT) TellOfAbsence(path, caller);
  });
  return admission;
}

void SampleWatch::NoteAbsent(const char* path, Caller caller) {
  if (only_verifies()) return;
  Guarded([&] {
    const std::string absolute = Absolute(AT_FDCWD, path);
    if (!watcher_->IsData(absolute)) return;
    if (caller.kin != Kin::kSelf && Verifies(AT_FDCWD, path))
      ConcurrentSamples::Disturb(
          {.path = path, .fault = {Reason::kMissing, "does not exist"}, .reads = 1});
    std::unique_lock lock(mutex_);
    const std::shared_ptr<Entry> entry = EntryFor(path, absolute, caller.kin);
    entry->absent = true;
    if (!caller.interpreter || EndingOf(absolute).empty()) return;
    entry->want = std::max(entry->want, Want::kAskedFor);
    lock.unlock();
    TellOfAbsence(path, caller);
  });
}

void SampleWatch::NoteChange(int directory, const char* path, bool cut) {
  Guarded([&] {
    if (const std::string absolute = Absolute(directory, path); watcher_->IsData(absolute))
      NoteReplaced(watcher_->Locate(absolute), cut);
  });
}

// A descriptor's number says nothing, since we do not hear of every close. Null if it is no data.
std::shared_ptr<SampleWatch::Entry> SampleWatch::Identify(int descriptor, const FileStatus& status,
                                                          Kin kin) {
  const Inode inode = {status.st_dev, status.st_ino};
  std::unique_lock lock(mutex_);
  if (const auto known = by_inode_.find(inode); known != by_inode_.end()) {
    known->second->last_use = ++clock_;
    known->second->kin = std::min(known->second->kin, kin);
    return known->second;
  }
  lock.unlock();
  std::optional<DataFile> data = watcher_->Identify(descriptor, status);
  if (!data || (only_verifies() && !data->expected())) return nullptr;
  const std::string path = data->path;
  auto file = StartWatching(std::move(*data), kin);
  lock.lock();
  if (const auto known = by_inode_.find(inode); known != by_inode_.end()) return known->second;
  // An entry that has been opened by this path is of another file, or is being checked.
  if (const auto other = by_path_.find(path);
      other != by_path_.end() && !other->second->own &&
      (other->second->file || other->second->want != Want::kLookedFor))
    by_path_.erase(other);
  const std::shared_ptr<Entry> entry = EntryFor(path, path, kin);
  if (!entry->own) entry->file = std::move(file);
  Announce(*entry);
  return by_inode_[inode] = entry;
}

ssize_t SampleWatch::Read(const ReadCall& call, Caller caller) {
  ssize_t count = -1;
  int error = EIO;
  Guarded([&] {
    const std::shared_ptr<Entry> entry = Identify(call.descriptor, call.status, caller.kin);
    if (entry) entry->read = true;
    if (!entry || entry->own) {
      count = call.real();
      error = errno;
      return;
    }
    std::unique_lock own(entry->mutex);
    count = entry->file->Read(call, own);
    error = errno;
    TellOfFault(*entry, caller.kin);
  });
  errno = error;
  return count;
}

bool SampleWatch::Verifies(int descriptor, const FileStatus& status) {
  bool listed = false;
  Guarded([&] {
    const auto data =
        watcher_->options().manifest ? watcher_->Identify(descriptor, status) : std::nullopt;
    listed = data && data->expected();
  });
  return listed;
}

bool SampleWatch::Verifies(int directory, const char* path) {
  bool listed = false;
  Guarded([&] {
    listed = watcher_->options().manifest && watcher_->Locate(Absolute(directory, path)).expected();
  });
  return listed;
}

bool SampleWatch::AdmitMap(int descriptor, const FileStatus& status, const FileMap& map,
                           Caller caller) {
  // Memory that processes share, as torch's tensors, is no data that the sample reads.
  if (map.writes() && !Verifies(descriptor, status)) {
    // The file may be listed under another name.
    watcher_->own_writes().NoteWrite({}, status, {}, true);
    const std::scoped_lock lock(mutex_);
    if (!by_inode_.contains({status.st_dev, status.st_ino})) return true;
  }
  bool admitted = false;
  Guarded([&] {
    const std::shared_ptr<Entry> entry = Identify(descriptor, status, caller.kin);
    if (entry && !entry->own) {
      const std::scoped_lock own(entry->mutex);
      admitted = entry->file->AdmitMap(descriptor, status, map);
      return TellOfFault(*entry, caller.kin);
    }
    admitted = true;
  });
  return admitted;
}

std::string SampleWatch::SourceOf(std::span<const std::byte> bytes) {
  std::optional<std::uint64_t> hash;
  const std::scoped_lock lock(mutex_);
  for (const auto& entry : entries_) {
    const std::unique_lock own(entry->mutex, std::try_to_lock);
    const WatchedFile* file = own && !entry->own ? entry->file.get() : nullptr;
    if (file == nullptr || !file->checked() || file->size() != bytes.size()) continue;
    if (!hash) hash = Hash(bytes);
    if (file->read().hash == hash) return entry->name;
  }
  return "";
}

std::optional<Finding> SampleWatch::ExamineImage(const Array& bytes) {
  if (!IsImage(bytes.bytes())) return std::nullopt;
  ++clock_;
  const std::string source = SourceOf(bytes.bytes());
  if (!source.empty() && HasExamined(source)) return std::nullopt;
  const std::uint64_t key = ReadMemory::KeyOf(Hex(Hash(bytes.bytes())), bytes.size(), "in memory");
  Examination examination{true};
  if (!watcher_->memory().Find(key)) examination = Examine(bytes, "");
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

std::shared_ptr<const WatchedFile> SampleWatch::Find(const std::string& name) {
  std::unique_lock lock(mutex_);
  const auto found = std::find_if(entries_.rbegin(), entries_.rend(), [&](const auto& each) {
    return each->name == name && each->file && !each->own;
  });
  const std::shared_ptr<Entry> entry = found == entries_.rend() ? nullptr : *found;
  lock.unlock();
  if (!entry) return nullptr;
  const std::scoped_lock own(entry->mutex);
  return entry->file->checked() && entry->file->regular() ? entry->file : nullptr;
}

bool SampleWatch::HasExamined(const std::string& name) {
  const auto file = Find(name);
  return file && (file->examined() || file->kept()) && file->read().taken == Take::kWhole;
}

std::vector<std::string> SampleWatch::UsedSince(std::int64_t time) {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> names;
  for (const auto& entry : entries_) {
    if (entry->last_use > time) names.push_back(entry->name);
  }
  return names;
}

void SampleWatch::Report(Entry& entry, bool completed, Outcome& outcome) {
  if (entry.own) {
    outcome.written.push_back(entry.path);
    if (entry.read) outcome.reads.Add(false, false);
    return;
  }
  WatchedFile* file = entry.file && entry.file->checked() ? entry.file.get() : nullptr;
  if (file == nullptr && !entry.absent) return;
  if (entry.kin != Kin::kSelf) outcome.used_aside.emplace_back(entry.name, entry.kin);
  if (file != nullptr) file->Finish(completed);
  const std::optional<Finding> fault = file != nullptr ? file->fault() : std::nullopt;
  if (file == nullptr || (fault && fault->fault.reason == Reason::kMissing)) {
    outcome.absent.emplace_back(entry.name, entry.want);
    const DataFile data = file != nullptr ? file->file() : watcher_->Locate(entry.path);
    if (!data.expected() || only_verifies() || watcher_->own_writes().WasReplaced(data, {})) return;
    // The name has become a link to a listed file since the sample looked for it.
    if (file == nullptr && !data.has_listed_name() && StatusOf(entry.path)) return;
    return outcome.verdicts.push_back({.path = entry.name,
                                       .fault = {Reason::kMissing, "does not exist"},
                                       .reads = fault ? fault->reads : 1});
  }
  if (!fault && !file->regular()) {
    if (S_ISFIFO(file->status().st_mode) || S_ISCHR(file->status().st_mode))
      outcome.reads.Add(false, false);
    return;
  }
  if (std::ranges::count(outcome.files, entry.name) == 0) outcome.files.push_back(entry.name);
  if (file->file().place.outside && outcome.outsider.empty()) outcome.outsider = entry.path;
  outcome.failed_a_read |= file->refused_a_read();
  outcome.gave_damage |= file->GivesDamage();
  if (fault && !file->kept()) return outcome.verdicts.push_back(Named(*fault, entry.name));
  file->CountRead(outcome.reads);
  if (const auto& finding = fault ? fault : file->recovery())
    outcome.findings.push_back(Named(*finding, entry.name));
}

SampleWatch::Outcome SampleWatch::Finish(bool completed) {
  auto touch = only_verifies() ? std::nullopt : MapGuard::TakeTouchSince(map_mark_);
  Outcome outcome;
  {
    const std::scoped_lock lock(mutex_);
    if (error_) std::rethrow_exception(error_);
  }
  for (const auto& entry : Entries()) {
    const std::scoped_lock own(entry->mutex);
    Report(*entry, completed, outcome);
  }
  // Only now, since a report may have waited for another thread's read that then met damage.
  outcome.disturbance = concurrent_.Disturbance();
  outcome.crowded = concurrent_.Leave();
  const std::scoped_lock lock(mutex_);
  for (const auto& [name, kin] : outcome.used_aside) {
    const auto verdict = std::ranges::find(outcome.verdicts, name, &Finding::path);
    if (verdict != outcome.verdicts.end()) outcome.disturbance = *verdict;
  }
  if (touch) {
    Finding& finding = touch->finding;
    if (const auto own = by_path_.find(finding.path); own != by_path_.end())
      finding.path = own->second->name;
    const bool kept = watcher_->Keeps(Reason::kChecksum);
    if (kept) std::tie(finding.event, finding.action) = std::pair(Event::kKept, Action::kKeep);
    (kept ? outcome.findings : outcome.verdicts).push_back(finding);
    if (!touch->by_this_thread && !kept) outcome.disturbance = finding;
  }
  std::ranges::move(outcome_.findings, std::back_inserter(outcome.findings));
  std::ranges::move(outcome_.verdicts, std::back_inserter(outcome.verdicts));
  outcome.reads += outcome_.reads;
  outcome.failed_a_read |= outcome_.failed_a_read;
  outcome.gave_damage |= outcome_.gave_damage;
  return outcome;
}

void SampleWatch::Remember() {
  for (const auto& entry : Entries()) {
    const std::scoped_lock own(entry->mutex);
    if (entry->file && !entry->own) entry->file->Remember();
  }
}

std::vector<Finding> SampleWatch::Doubt(const Fault& symptom) {
  std::vector<Finding> recovered;
  std::map<std::string, Fault> changed;
  std::uint64_t room = kMostBytesDoubted;
  bool probed = false;
  for (const auto& entry : Entries()) {
    if (entry->own) continue;
    const std::scoped_lock own(entry->mutex);
    if (const auto recovery = entry->file ? entry->file->Doubt(symptom, room) : std::nullopt) {
      recovered.push_back(Named(*recovery, entry->name));
      changed[entry->path] = recovery->fault;
    }
    const auto& fault = entry->file ? entry->file->fault() : std::nullopt;
    const bool failed = fault ? MayBeOutage(fault->fault.reason) : entry->absent && !entry->file;
    if (failed && (entry->file || entry->want != Want::kLookedFor) && !std::exchange(probed, true))
      watcher_->RequireStorage(entry->path);
  }
  distrusted_ = std::move(changed);
  return recovered;
}

}  // namespace sureload
