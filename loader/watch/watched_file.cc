#include "loader/watch/watched_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "codecs/examine.h"
#include "codecs/registry.h"
#include "loader/io/retry.h"
#include "os/file_lock.h"

namespace sureload {
namespace {

// A wrong guess about a file of up to this size costs little.
constexpr std::uint64_t kLargestGuess = 8 << 20;

// What a write that was broken off leaves.
bool IsCutOrBlank(Reason reason) {
  return reason == Reason::kTruncated || reason == Reason::kEmpty || reason == Reason::kWrongFormat;
}

}  // namespace

WatchedFile::WatchedFile(std::shared_ptr<Watcher> watcher, DataFile file, Options options)
    : watcher_(std::move(watcher)),
      file_(std::move(file)),
      options_(std::move(options)),
      read_({.path = file_.path,
             .expected = file_.expected(),
             .may_be_absent = !file_.expected(),
             .may_be_written_to = !file_.expected(),
             .may_remember = !file_.expected() || !file_.expected()->decoded,
             .blocks = watcher_->BlocksOf(file_),
             .earlier_fault = options_.distrust,
             .reads = options_.distrust ? 1 : 0}) {
  if (file_.expected()) watcher_->NoteChecked(file_);
}

std::uint64_t WatchedFile::KeyOf(std::string_view what) const {
  return ReadMemory::KeyOf(file_.path, size(), std::string(what) + VersionOf(status_));
}

// Each stage starts a read or concludes, so a wait that was interrupted can be taken up again.
bool WatchedFile::Settle(int flags, bool interruptible) {
  if (stage_ == Stage::kNew) {
    stage_ = Stage::kSurveying;
    read_.Survey(watcher_->reader(), watcher_->cached(), flags, Watcher::kSmallFile);
  }
  while (stage_ != Stage::kChecked) {
    const AwaitedRead::Wait wait = read_.Await();
    if (wait == AwaitedRead::Wait::kSignalled && interruptible) return false;
    if (wait != AwaitedRead::Wait::kDone) continue;
    if (stage_ == Stage::kSurveying) {
      Plan();
    } else {
      Judge(!std::exchange(rereading_, false) || read().changed);
    }
  }
  return true;
}

void WatchedFile::ReadWhole(int descriptor) {
  stage_ = Stage::kReading;
  read_.Read(watcher_->reader(), watcher_->cached().get(), Take::kWhole, descriptor, status_);
}

void WatchedFile::Plan() {
  status_ = read_.status();
  stage_ = Stage::kReading;
  if (read().fault || read().taken != Take::kNothing) return Judge(true);
  if (!regular()) {
    // A pipe in the place of an indexed file would keep the library waiting.
    if (file_.expected()) read_.file().fault = {Reason::kUnreadable, "is no longer a regular file"};
    return Conclude();
  }
  damaged_somewhere_ = file_.expected() && watcher_->memory().Find(KeyOf("damaged"));
  if (!damaged_somewhere_ && size() <= Watcher::kLargestReadAhead &&
      watcher_->WasReadWhole(file_.path, size()).value_or(size() <= kLargestGuess))
    return ReadWhole(read_.descriptor());
  PlanPartialUse();
}

// The structure is followed once for each version of the file.
void WatchedFile::PlanPartialUse() {
  const auto& expected = file_.expected();
  const auto known = watcher_->memory().Find(KeyOf("structure"));
  examination_.known = known && known->examined;
  if (known || watcher_->options().only_verifies ||
      (expected && (expected->decoded || expected->size != size())))
    return Conclude();
  read_.Read(watcher_->reader(), nullptr, Take::kStructure, read_.descriptor(), status_);
}

// `fresh` says that the bytes have not been examined yet.
void WatchedFile::Judge(bool fresh) {
  FileRead& file = read_.file();
  // The sample has written it, within one tick of the clock or with the old time put back.
  if (file.differs && Since1970(status_.st_ctim) > options_.sample_began) {
    file.fault.reset();
    file.earlier_fault.reset();
  }
  if (file.fault || file.taken == Take::kNothing || watcher_->options().only_verifies) {
    examination_ = {};
  } else if (fresh && file.vouched()) {
    examination_ = {true};
  } else if (fresh) {
    examination_ = file.bytes ? Examine(*file.bytes, file.path) : file.structure;
    fault_in_values_ = file.bytes && !examination_.fault;
    if (fault_in_values_) examination_ = ExamineValues(*file.bytes, file.path, examination_);
  }
  if (!examination_.fault || file.settled) return Conclude();
  rereading_ = true;
  read_.Reread(watcher_->reader(), file.taken, *examination_.fault);
}

void WatchedFile::SetFault(Finding fault, bool may_keep) {
  if (may_keep && watcher_->Keeps(fault.fault.reason))
    std::tie(fault.event, fault.action) = std::pair(Event::kKept, Action::kKeep);
  if (!fault_ || (kept() && fault.event != Event::kKept)) fault_ = std::move(fault);
}

// Returns whether the file is being changed on purpose, and is therefore checked no further.
bool WatchedFile::StandsAside(int except) {
  changing_ = changing_ || watcher_->own_writes().MayExplain(file_, status_, except);
  if (changing_) {
    basis_ = Basis::kNothing;
    sums_.reset();
  }
  return changing_;
}

void WatchedFile::Conclude() {
  stage_ = Stage::kChecked;
  FileRead& file = read_.file();
  const std::optional<Array> bytes = std::exchange(file.bytes, std::nullopt);
  const std::optional<Fault> fault = file.fault ? file.fault : examination_.fault;
  changing_ = file.written_to && !file_.expected();
  if (file.fault && !file.damage.empty()) {
    damaged_somewhere_ = true;
    watcher_->memory().AddNumber(KeyOf("damaged"), 0);
    return;
  }
  // A write has spoilt the read ahead. The blocks can still tell that from damage, read by read.
  if (file.fault && regular() && watcher_->BlocksOf(file_) &&
      watcher_->own_writes().MayExplain(file_, status_, read_.descriptor()))
    return;
  if (changing_ || (fault && regular() && StandsAside(read_.descriptor()))) return;
  if (fault && (file.fault || !fault_in_values_)) {
    SetFault(file.AsFinding(Event::kRejected, *fault), file.arrived);
    refuses_all_ =
        !kept() && (file.fault || !options_.gives_cut_file || !IsCutOrBlank(fault->reason));
    return;
  }
  if (file.taken == Take::kStructure) watcher_->memory().Add(KeyOf("structure"), {0, examined()});
  if (file.earlier_fault && !fault && !options_.distrust)
    recovery_ = file.AsFinding(Event::kRecovered, *file.earlier_fault);
  if (!bytes) return;
  matched_whole_ = file.verified();
  basis_ = Basis::kReadAhead;
  sums_.emplace(bytes->bytes());
}

bool WatchedFile::GivesDamage() const {
  if (!options_.gives_damage || !opened_in_sample_ || !fault_ || kept() || !regular()) return false;
  const Reason reason = fault_->fault.reason;
  const FileCodec* codec = CodecNamedBy(file_.path);
  if (codec == nullptr || codec->matches == nullptr || (codec->decode == nullptr && !codec->image))
    return false;
  // NumPy refuses a malformed file by itself, and a stream that skips those expects an OSError.
  if (codec == CodecNamedBy("a.npy")) return reason == Reason::kChecksum;
  return !codec->container && reason != Reason::kMissing && reason != Reason::kUnreadable &&
         reason != Reason::kTimeout;
}

// To open a pipe waits for its writer, which may never come.
Admission WatchedFile::OpenPipe(int flags) {
  if ((flags & O_NONBLOCK) != 0 || (flags & O_ACCMODE) != O_RDONLY) return {};
  Descriptor pipe = Descriptor::Open(file_.path, flags | O_NONBLOCK, false);
  if (!pipe.valid()) return {};
  const double seconds = watcher_->options().io.timeout;
  if (pipe.AwaitWriter(seconds)) return {pipe.release()};
  if (errno != ETIMEDOUT) return {.error = errno};
  const std::string message =
      fmt::format("is a pipe that no writer opened within {} s (io.timeout)", seconds);
  SetFault({.fault = {Reason::kUnreadable, message}, .reads = 2}, false);
  return {.error = EIO};
}

Admission WatchedFile::Open(int flags, bool interruptible) {
  if (!Settle(flags, interruptible)) return {.error = EINTR};
  opened_in_sample_ = true;
  if (S_ISFIFO(status_.st_mode) && !fault_) return OpenPipe(flags);
  Descriptor own = read_.TakeDescriptor();
  if ((flags & O_ACCMODE) != O_RDONLY) options_.gives_damage = false;
  // A library may pad or mend a damaged file that it can write to.
  if (fault_ && fault_->fault.reason != Reason::kChecksum && (flags & O_ACCMODE) != O_RDONLY) {
    std::tie(fault_->event, fault_->action) = std::pair(Event::kRejected, std::nullopt);
    refuses_all_ = true;
  }
  // After a retry, the first descriptor may be a stale one.
  if (!refuses_all_ && !read().earlier_fault) return {own.release()};
  CloseSparingLocks(std::move(own));
  // A link that leads nowhere is itself there.
  if (!refuses_all_ || GivesDamage() || (!regular() && (flags & O_NOFOLLOW) != 0)) return {};
  const int error = read_.error();
  if (fault_->fault.reason == Reason::kMissing)
    return {.error = MeansAbsent(error) ? error : ENOENT};
  return {.error = error != 0 && !MayPass(error) && !read().arrived ? error : EIO};
}

bool WatchedFile::Outdated() const {
  const auto now = StatusOf(file_.path);
  return !now || !SameVersion(*now, status_) ||
         Since1970(now->st_ctim) != Since1970(status_.st_ctim);
}

// A read that was refused leaves open how much the sample would have gone on to read.
bool WatchedFile::UsesOnlyAPart() const {
  if (!opened_in_sample_ || mapped_) return true;
  if (used_.empty() || 2 * bytes_used_ >= size()) return false;
  const bool from_the_start = used_.ranges().size() == 1 && used_.ranges()[0].offset == 0;
  return !watcher_->WasReadWhole(file_.path, size())
              .value_or(from_the_start && NamesDecodableFile(file_.path));
}

void WatchedFile::Localize(Fault& fault) const {
  // A file that is remembered has given another sample.
  fault.partial = UsesOnlyAPart() || (read().key != 0 && watcher_->memory().Find(read().key));
  if (!fault.partial || fault.range || used_.empty()) return;
  const std::uint64_t start = used_.ranges().front().offset;
  fault.range = {start, used_.ranges().back().end() - start};
}

void WatchedFile::Finish(bool completed) {
  if (!checked() || !regular()) return;
  // The library may have read it in a way that we do not see.
  if (damaged_somewhere_ && !changing_ && !mapped_ && used_.empty() && read().fault &&
      !watcher_->own_writes().UnexplainedInRead(file_, status_, read().damage).empty())
    SetFault(read().AsFinding(Event::kRejected, *read().fault), true);
  if (fault_ && fault_->fault.range && !refuses_all_) fault_->fault.partial = UsesOnlyAPart();
  if (completed && opened_in_sample_ && !fault_)
    watcher_->NoteUse(file_.path, size(), 2 * bytes_used_ >= size());
  if (sums_) sums_->ForgetEdge();
}

void WatchedFile::CountRead(ReadCounts& counts) const {
  const bool matches = file_.expected() && !fault_ && !changing_ && !some_read_unverified_;
  if (matches && (mapped_ || (!matched_whole_ && basis_ == Basis::kVerifiedOnce))) {
    ++counts.verified_once;
  } else {
    counts.Add(matches && (matched_whole_ || basis_ == Basis::kManifestBlocks), examined());
  }
}

void WatchedFile::Remember() const {
  if (!checked() || fault_ || !regular() || changing_) return;
  // A copy that keeps its time may follow another of that size and time, under one scratch name.
  // Files are stamped by a clock with ticks, so one that the sample made may seem older than it.
  const auto changed = Since1970(status_.st_ctim);
  const std::chrono::milliseconds tick(changed != Since1970(status_.st_mtim) ? 20 : 0);
  if (!examination_.fault && changed + tick <= options_.sample_began)
    watcher_->reader().Remember(read(), examined());
  watcher_->NoteGood(file_.path, Since1970(status_.st_ctim));
}

std::optional<Finding> WatchedFile::DoubtWhole(const Fault& symptom) {
  const bool recovered_before = read().earlier_fault.has_value();
  // The library has read from the cache by itself, so what that holds must be seen before it goes.
  if (!read().complete()) {
    read_.Read(watcher_->reader(), nullptr, Take::kWhole, -1, status_);
    read_.AwaitToTheEnd();
  }
  if (!read().fault) {
    read_.Reread(watcher_->reader(), Take::kWhole, symptom);
    read_.AwaitToTheEnd();
  }
  doubted_bytes_ = read().bytes;
  const bool changed = read().changed || (read().earlier_fault && !recovered_before);
  if (changed || read().fault) {
    stage_ = Stage::kReading;
    Settle(O_RDONLY, false);
  }
  if (!changed || changing_ || read().fault || (fault_ && !kept())) return std::nullopt;
  return read().AsFinding(Event::kRecovered, read().earlier_fault.value_or(symptom));
}

std::optional<Finding> WatchedFile::DoubtParts(const Fault& symptom, std::uint64_t& room) {
  AwaitedRead structure({.path = file_.path, .may_be_absent = true, .may_be_written_to = true});
  structure.Read(watcher_->reader(), nullptr, Take::kStructure, -1, status_);
  structure.AwaitToTheEnd();
  structure_fault_ = structure.file().structure.fault;

  AwaitedRead parts({.path = file_.path, .may_be_absent = true, .may_be_written_to = true});
  std::uint64_t total = 0;
  for (const ByteRange& range : used_.ranges()) {
    const std::uint64_t length = std::min(range.length, kLargestGuess - total);
    if (length > 0) parts.file().parts.push_back({range.offset, length});
    total += length;
  }
  if (total == 0) return std::nullopt;
  room -= std::min(room, total);
  parts.Read(watcher_->reader(), nullptr, Take::kRanges, -1, status_);
  parts.AwaitToTheEnd();
  if (parts.file().fault) return std::nullopt;
  parts.Reread(watcher_->reader(), Take::kRanges, symptom);
  parts.AwaitToTheEnd();
  FileRead& file = parts.file();
  std::tie(read_.file().reads, read_.file().bypass) = std::pair(file.reads, file.bypass);
  doubted_bytes_ = file.ranges.value().Joined();
  return file.changed ? std::optional(file.AsFinding(Event::kRecovered, symptom)) : std::nullopt;
}

std::optional<Finding> WatchedFile::Doubt(const Fault& symptom, std::uint64_t& room) {
  if (stage_ != Stage::kNew) Settle(O_RDONLY, false);
  if ((fault_ && fault_->event != Event::kKept) || !regular() || changing_ || room == 0)
    return std::nullopt;
  // Which part of a map the sample used is not known.
  const bool whole = size() <= Watcher::kSmallFile || (mapped_ && size() <= kLargestGuess) ||
                     (read().complete() && 2 * bytes_used_ >= size());
  if (!whole || damaged_somewhere_) return DoubtParts(symptom, room);
  room -= std::min(room, size());
  return DoubtWhole(symptom);
}

}  // namespace sureload
