#include "loader/watch/watched_file.h"

#include <fmt/core.h>

#include <cerrno>
#include <utility>

#include "codecs/examine.h"
#include "codecs/file_name.h"
#include "codecs/registry.h"
#include "os/file_lock.h"
#include "os/file_status.h"

namespace sureload {

WatchedFile::WatchedFile(std::shared_ptr<Watcher> watcher, std::string path,
                         const std::optional<ManifestEntry>& expected)
    : watcher_(std::move(watcher)),
      read_({.path = std::move(path),
             .expected = expected,
             .may_be_absent = !expected,
             .may_remember = !expected || !expected->decoded}) {}

bool WatchedFile::Is(const FileStatus& status) const {
  return SameFile(status, status_) || (copy_ && SameFile(status, copy_->status()));
}

Take WatchedFile::FullTake() const {
  return size() <= Watcher::kLargestCopy ? Take::kWhole : Take::kStream;
}

// Each stage starts a read or concludes, so a wait that was interrupted can be taken up again.
bool WatchedFile::Settle(bool interruptible) {
  if (stage_ == Stage::kNew) {
    stage_ = Stage::kSurveying;
    read_.Survey(watcher_->reader(), watcher_->cached(), Watcher::kSmallFile);
  }
  while (stage_ != Stage::kChecked) {
    const AwaitedRead::Wait wait = read_.Await();
    if (wait == AwaitedRead::Wait::kSignalled && interruptible) return false;
    if (claim_) watcher_->ExtendTime();
    if (wait != AwaitedRead::Wait::kDone) continue;
    if (stage_ == Stage::kSurveying) {
      Plan();
    } else {
      Judge(!std::exchange(rereading_, false) || read().changed);
    }
  }
  return true;
}

void WatchedFile::Plan() {
  status_ = read_.status();
  stage_ = Stage::kReading;
  if (read().fault || read().taken != Take::kNothing) return Judge(true);
  if (!regular()) {
    stage_ = Stage::kChecked;
  } else if (watcher_->IsReadWhole(read().path, size())) {
    read_.Read(watcher_->reader(), watcher_->cached().get(), FullTake());
  } else {
    PlanPartialUse();
  }
}

void WatchedFile::PlanPartialUse() {
  once_key_ = ReadMemory::KeyOf(read().path, size(), "in part " + VersionOf(status_));
  read_.file().may_remember = false;
  auto known = watcher_->memory().Find(once_key_);
  fault_ = watcher_->KnownFault(once_key_);
  if (!known && !fault_ && read().expected) {
    claim_ = watcher_->Claim(once_key_);
    known = watcher_->memory().Find(once_key_);
  }
  if (!known && !fault_)
    return read_.Read(watcher_->reader(), nullptr,
                      read().expected ? Take::kStream : Take::kStructure);
  verified_ = known && read().expected;
  examination_.known = known && known->examined;
  read_.file().settled = fault_.has_value();
  claim_.reset();
  kept_ = fault_ && watcher_->Keeps(fault_->reason);
  stage_ = Stage::kChecked;
}

// `fresh` says that the bytes have not been examined yet.
void WatchedFile::Judge(bool fresh) {
  const FileRead& file = read();
  if (file.fault || file.taken == Take::kNothing) {
    examination_ = {};
  } else if (fresh && file.vouched()) {
    examination_ = {true};
  } else if (fresh) {
    examination_ = file.bytes ? Examine(*file.bytes, file.path) : file.structure;
  }
  if (!examination_.fault || file.settled) return Conclude();
  rereading_ = true;
  read_.Reread(watcher_->reader(), file.taken, *examination_.fault);
}

void WatchedFile::Conclude() {
  const FileRead& file = read();
  fault_ = file.fault ? file.fault : examination_.fault;
  kept_ = fault_ && file.arrived && watcher_->Keeps(fault_->reason);
  verified_ = file.verified();
  if (once_key_ != 0 && !fault_) watcher_->memory().Add(once_key_, {0, examined()});
  if (once_key_ != 0 && fault_ && file.arrived) watcher_->NoteFault(once_key_, *fault_);
  claim_.reset();
  stage_ = Stage::kChecked;
}

// Opening a pipe waits for its writer, which may never come.
Admission WatchedFile::OpenPipe(int flags) {
  if ((flags & O_NONBLOCK) != 0 || (flags & O_ACCMODE) != O_RDONLY) return {};
  const std::string& path = read().path;
  // One with a data file's name is more likely a mistake than a slow writer's.
  const bool misplaced = NamesRawFile(path) || NamesDecodableFile(path);
  const double seconds = std::min(watcher_->options().io.timeout, misplaced ? 2.0 : 1e6);
  Descriptor pipe = Descriptor::Open(path, flags | O_NONBLOCK, false);
  if (!pipe.valid()) return {};
  if (pipe.AwaitWriter(seconds)) return {pipe.release()};
  if (errno != ETIMEDOUT) return {.error = errno};
  fault_ = Fault{Reason::kUnreadable,
                 fmt::format("is a pipe that nothing wrote to within {} s", seconds)};
  read_.file().settled = true;
  return {.error = EIO};
}

void WatchedFile::MakeCopy() {
  if (!copy_ && read().bytes)
    copy_ = watcher_->copies().Make(read().path, read().bytes->bytes(), status_);
  if (copy_) read_.file().bytes.reset();
}

Admission WatchedFile::HandOver(int flags, bool by_interpreter) {
  if (S_ISFIFO(status_.st_mode)) return OpenPipe(flags);
  // LMDB's writers and readers meet in one file.
  const bool shared = (flags & O_ACCMODE) != O_RDONLY || (flags & O_NOFOLLOW) != 0 ||
                      EndingOf(read().path) == "mdb";
  if (shared) return {};
  // Python reads a photo from end to end, through the hooks.
  if (by_interpreter && read().bytes && read_.was_cached() &&
      Watcher::IsAlwaysReadWhole(read().path)) {
    if (!loan_) loan_.emplace(*read().bytes, status_);
    if (const int descriptor = loan_->Open(read().path, flags); descriptor >= 0)
      return {descriptor};
  }
  MakeCopy();
  return {copy_ ? handed_over_.emplace_back(copy_->Open(flags)) : -1};
}

void WatchedFile::RecallLoan() {
  if (!loan_) return;
  if (!loan_->served_all()) {
    const Descriptor file = Descriptor::Open(read().path, O_RDONLY | O_NONBLOCK);
    bypassed_ |= file.valid() && loan_->DiffersFrom(file) && (read().expected || !Outdated());
  }
  for (const int descriptor : loan_->Outstanding()) {
    MakeCopy();
    if (const Descriptor copy(copy_ ? copy_->Open(O_CLOEXEC) : -1); copy.valid())
      copy.Replace(handed_over_.emplace_back(descriptor));
  }
  loan_.reset();
}

bool WatchedFile::EndLoan() {
  RecallLoan();
  return !std::exchange(bypassed_, false);
}

bool WatchedFile::Outdated() const {
  const auto now = StatusOf(read().path);
  return now && (!SameFile(*now, status_) || VersionOf(*now) != VersionOf(status_));
}

void WatchedFile::Reveal(int descriptor, bool only_if_contended) {
  RecallLoan();
  if (!copy_ || read().expected || read().earlier_fault) return;
  const auto is = [](int open_file, const FileStatus& file) {
    const auto status = StatusOf(open_file);
    return status && SameFile(*status, file);
  };
  if (!is(descriptor, copy_->status())) return;
  const Descriptor file = Descriptor::Open(read().path, O_RDONLY);
  if (!is(file.get(), status_)) return;
  if (!only_if_contended || !TryLockShared(file.get()) || Outdated()) file.Replace(descriptor);
}

void WatchedFile::RevealToKeptHandles() {
  for (const int descriptor : std::exchange(handed_over_, {})) Reveal(descriptor, false);
}

Admission WatchedFile::Admit(int flags, bool by_interpreter) {
  if (!Settle(by_interpreter)) return {.error = EINTR};
  // A library may pad or mend a damaged file that it can write to.
  kept_ &= (flags & O_ACCMODE) == O_RDONLY;
  if (!fault_ || kept_) return HandOver(flags, by_interpreter);
  return {.error = fault_->reason == Reason::kMissing ? ENOENT : EIO};
}

void WatchedFile::Release() {
  loan_.reset();
  copy_.reset();
  if (checked()) read_.file().bytes.reset();
}

bool WatchedFile::Doubt(const Fault& symptom) {
  Settle(false);
  if (fault_ || !regular()) return false;
  const bool recovered_before = read().earlier_fault.has_value();
  const bool small = size() <= Watcher::kLargestCopy;
  // The library has read from the cache by itself, so what that holds must be seen before it goes.
  if (!read().complete() && (small || read().taken == Take::kNothing)) {
    read_.Read(watcher_->reader(), nullptr, small ? Take::kWhole : Take::kStructure);
    read_.AwaitToTheEnd();
  }
  if (!read().fault) {
    read_.Reread(watcher_->reader(), small ? Take::kWhole : Take::kStructure, symptom);
    read_.AwaitToTheEnd();
  }
  const bool changed = read().changed || (read().earlier_fault && !recovered_before);
  if (changed || read().fault) {
    stage_ = Stage::kReading;
    Settle(false);
  }
  return changed && !fault_;
}

void WatchedFile::Remember() const {
  if (!checked() || fault_ || !regular()) return;
  watcher_->reader().Remember(read(), examined());
  watcher_->NoteGood(read().path, Since1970(status_.st_ctim));
}

}  // namespace sureload
