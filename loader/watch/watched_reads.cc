// How a WatchedFile checks the library's reads and maps.

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <numeric>
#include <system_error>
#include <utility>

#include "loader/io/retry.h"
#include "loader/watch/watched_file.h"

namespace sureload {
namespace {

// Wrong blocks are read again in pieces, and the first that stays wrong ends that.
constexpr std::uint64_t kLargestRetry = 1 << 20;

std::uint64_t SizeAskedFor(const ReadCall& call) {
  return std::accumulate(call.pieces.begin(), call.pieces.end(), std::uint64_t{0},
                         [](std::uint64_t sum, const iovec& piece) { return sum + piece.iov_len; });
}

// Calls `visit` with each of the library's buffers that `got` fills, and its offset in the file.
template <typename Visit>
void ForEachBuffer(const ReadCall& call, ByteRange got, Visit visit) {
  for (const iovec& piece : call.pieces) {
    const std::uint64_t length = std::min(piece.iov_len, got.length);
    if (length > 0) visit(got.offset, std::span(static_cast<std::byte*>(piece.iov_base), length));
    got = {got.offset + length, got.length - length};
  }
}

// Unlike the caller's own mistakes, and the ways in which a read may be put off.
bool IsTroubleOfStorage(int error) {
  constexpr std::array kOthers = {EINTR, EAGAIN, EBADF, EFAULT, EOPNOTSUPP, EOVERFLOW, ENOMEM};
  return MayPass(error) && std::ranges::count(kOthers, error) == 0;
}

// The descriptor if any read goes through it, or else -1.
int IfPlain(int descriptor) {
  const int flags = fcntl(descriptor, F_GETFL);
  return (flags & O_DIRECT) == 0 && (flags & O_ACCMODE) != O_WRONLY ? descriptor : -1;
}

void MovePosition(const ReadCall& call, std::uint64_t position) {
  if (!call.offset) lseek(call.descriptor, static_cast<off_t>(position), SEEK_SET);
}

}  // namespace

// For a file whose open was not checked.
void WatchedFile::TakeAsOpened(const FileStatus& status) {
  if (stage_ != Stage::kNew) return;
  status_ = status;
  stage_ = Stage::kChecked;
  read_.file().taken = Take::kNothing;
}

// Before a read. Such a file that is too small for blocks is verified whole.
void WatchedFile::Adopt(int descriptor, const FileStatus& status) {
  const bool unchecked = stage_ == Stage::kNew;
  TakeAsOpened(status);
  if (unchecked && file_.expected() && file_.expected()->size < kLeastSizeWithBlocks &&
      size() <= Watcher::kSmallFile)
    ReadWhole(IfPlain(descriptor));
  Settle(O_RDONLY, false);
}

void WatchedFile::TakeVerdict(const OnceVerifier::Verdict& verdict) {
  if (verdict.recovery) recovery_ = verdict.recovery;
  if (verdict.failure) SetFault(*verdict.failure, false);
}

void WatchedFile::ChooseBasis(const ReadCall& call, std::uint64_t start) {
  if (basis_ != Basis::kNothing || !file_.expected() || changing_ || refuses_all_) return;
  sums_ = watcher_->BlocksOf(file_);
  if (sums_ && sums_->Covers(start)) {
    basis_ = Basis::kManifestBlocks;
    return;
  }
  sums_.reset();
  const std::uint64_t changing_key = ReadMemory::KeyOf(file_.path, 0, "changing");
  // A file that keeps being written to would be verified again and again.
  if (watcher_->memory().Find(changing_key) && StandsAside(-1)) return;
  basis_ = Basis::kVerifiedOnce;
  const auto verdict = watcher_->once().Verify(file_, call.status, IfPlain(call.descriptor));
  if ((verdict.failure || !verdict.damage.empty()) && StandsAside(-1))
    return watcher_->memory().AddNumber(changing_key, 0);
  TakeVerdict(verdict);
  if (!verdict.damage.empty()) {
    SetFault({.fault = DescribeDamage({}, call.status.st_size, file_.expected()->size), .reads = 2},
             true);
    if (call.status.st_size >= std::int64_t{kLeastSizeWithBlocks})
      fault_->fault.message += ", and no block checksums say where";
  }
  refuses_all_ = fault_ && !kept();
}

RangeSet WatchedFile::FindWrongBlocks(const ReadCall& call, ByteRange got) {
  // The whole of the aligned buffer is asked for, as O_DIRECT demands.
  const auto fetch = [&](std::uint64_t offset, std::span<std::byte> out) {
    if (pread(call.descriptor, out.data(), kBlockSize, static_cast<off_t>(offset)) <
        std::ssize(out))
      std::ranges::fill(out, std::byte{0});
  };
  RangeSet wrong;
  const auto verify = [&](std::uint64_t offset, std::span<const std::byte> bytes) {
    some_read_unverified_ |= !sums_->Verify(offset, bytes, call.status.st_size, fetch, wrong);
  };
  got.length == 0 ? verify(got.offset, {}) : ForEachBuffer(call, got, verify);
  return wrong;
}

// Reads the `wrong` ranges past the cache, and puts what the library `wanted` of them into its
// buffers. Returns false if they stay wrong.
bool WatchedFile::Mend(const ReadCall& call, ByteRange wanted, const RangeSet& wrong,
                       const Fault& suspicion) {
  for (const ByteRange& range : wrong.ranges()) {
    for (std::uint64_t at = range.offset; at < range.end(); at += kLargestRetry) {
      const ByteRange part = {at, std::min(kLargestRetry, range.end() - at)};
      AwaitedRead again({.path = file_.path, .parts = {part}, .blocks = sums_});
      again.Retry(watcher_->reader(), Take::kRanges, suspicion);
      again.AwaitToTheEnd();
      FileRead& read = again.file();
      // The library has gone by the size that it was told, whatever the storage says now.
      const bool mended =
          !read.fault && std::cmp_equal(call.status.st_size, read.size) && part.end() <= read.size;
      if (!mended && !file_.expected() && read.arrived) {
        changing_ = true;
        StandsAside(-1);
      } else if (!mended) {
        const bool says_more = read.fault && read.fault->reason != Reason::kMissing;
        SetFault(read.AsFinding(Event::kRejected, says_more ? *read.fault : suspicion),
                 read.arrived && suspicion.reason == Reason::kChecksum);
      }
      if (!mended) return false;
      some_read_unverified_ |= !read.blocks;
      if (!recovery_ && !options_.distrust)
        recovery_ = read.AsFinding(Event::kRecovered, suspicion);
      ForEachBuffer(call, wanted, [&](std::uint64_t offset, std::span<std::byte> buffer) {
        const std::uint64_t from = std::max(offset, part.offset);
        const std::uint64_t to = std::min(offset + buffer.size(), part.end());
        if (from < to)
          std::ranges::copy(read.ranges.value().Range(from, to - from).bytes(),
                            &buffer[from - offset]);
      });
    }
  }
  return true;
}

ssize_t WatchedFile::Refuse(const ReadCall& call, std::uint64_t start) {
  refused_a_read_ = true;
  MovePosition(call, start);
  errno = EIO;
  return -1;
}

// Once the sample has read most of a file, all that `check` would hold against the file counts.
void WatchedFile::NoteUse(int descriptor, ByteRange got) {
  if (got.length > 0) used_.Add(got);
  bytes_used_ += got.length;
  if ((2 * bytes_used_ < size() && !mapped_) || changing_ || fault_) return;
  const auto& expected = file_.expected();
  if (opened_in_sample_ && !mapped_ && !read().complete() && !damaged_somewhere_ &&
      size() <= Watcher::kLargestReadAhead && !(expected && expected->decoded) &&
      !watcher_->options().only_verifies &&
      SameVersion(StatusOf(descriptor).value_or(status_), status_)) {
    const bool recovered_before = recovery_.has_value();
    ReadWhole(IfPlain(descriptor));
    Settle(O_RDONLY, false);
    // The library already has what the storage gave at first, so the sample needs a second try.
    if (recovery_ && !recovered_before && !expected)
      SetFault({.fault = {Reason::kUnreadable, recovery_->fault.message}, .reads = 1}, false);
  }
  if (examination_.fault && !changing_ && !fault_) {
    SetFault(read().AsFinding(Event::kRejected, *examination_.fault), true);
    refuses_all_ = !kept();
  }
}

// Returns whether the library may have what is in its buffers afterwards.
bool WatchedFile::JudgeWrongBlocks(const ReadCall& call, ByteRange got, RangeSet wrong) {
  // Another thread or process that shares the position has moved it, so the place is not known.
  if (!call.offset && std::cmp_not_equal(Advance(call.descriptor, 0), got.end())) {
    some_read_unverified_ = true;
    return true;
  }
  Fault suspicion = {Reason::kChecksum, "differs from what an earlier read of it gave"};
  if (file_.expected()) {
    status_ = StatusOf(call.descriptor).value_or(call.status);
    const RangeSet left = watcher_->own_writes().UnexplainedInRead(file_, status_, wrong);
    some_read_unverified_ |= left.size() < wrong.size();
    if (left.empty()) return true;
    wrong = left;
    suspicion = DescribeDamage(wrong, call.status.st_size, sums_->size());
  } else {
    changing_ = !SameVersion(call.status, status_) ||
                Since1970(call.status.st_ctim) != Since1970(status_.st_ctim);
    if (StandsAside(-1)) return true;
  }
  // A library may well try again and again, and the storage has been doubted for this sample.
  const bool mended = (!fault_ || fault_->reads <= 1) && Mend(call, got, wrong, suspicion);
  return mended || changing_ || kept();
}

ssize_t WatchedFile::JudgeRead(const ReadCall& call, ByteRange got) {
  const RangeSet wrong = sums_ ? FindWrongBlocks(call, got) : RangeSet();
  if (!wrong.empty() && !JudgeWrongBlocks(call, got, wrong)) {
    used_.Add({got.offset, std::max<std::uint64_t>(got.length, 1)});
    bytes_used_ += got.length;
    return GivesDamage() ? static_cast<ssize_t>(got.length) : Refuse(call, got.offset);
  }
  NoteUse(call.descriptor, got);
  return refuses_all_ && !GivesDamage() ? Refuse(call, got.offset)
                                        : static_cast<ssize_t>(got.length);
}

ssize_t WatchedFile::JudgeFailedRead(const ReadCall& call, ByteRange asked, int error,
                                     bool happened) {
  const Fault trouble = {Reason::kUnreadable,
                         "cannot be read: " + std::generic_category().message(error),
                         {},
                         {},
                         {},
                         {},
                         asked};
  // With nothing to verify other bytes by, it is the sample that is tried again.
  if (!sums_ || (fault_ && !kept())) {
    SetFault({.fault = trouble, .reads = 1}, false);
    refused_a_read_ = true;
    errno = error;
    return -1;
  }
  const std::uint64_t end = std::max(asked.offset, std::min(asked.end(), sums_->size()));
  const ByteRange wanted = {asked.offset, end - asked.offset};
  RangeSet all;
  if (wanted.length > 0) all.Add(wanted);
  const std::optional<Finding> earlier = recovery_;
  if (!Mend(call, wanted, all, trouble)) {
    SetFault({.fault = trouble, .reads = 1}, false);
    return Refuse(call, asked.offset);
  }
  if (!happened) recovery_ = earlier;
  MovePosition(call, wanted.end());
  NoteUse(call.descriptor, wanted);
  return refuses_all_ ? Refuse(call, wanted.offset) : static_cast<ssize_t>(wanted.length);
}

ssize_t WatchedFile::Read(const ReadCall& call, std::unique_lock<std::mutex>& lock) {
  const std::int64_t start = call.offset ? *call.offset : Advance(call.descriptor, 0);
  const ByteRange asked = {static_cast<std::uint64_t>(start), SizeAskedFor(call)};
  if (start < 0 || asked.length == 0) return call.real();
  Adopt(call.descriptor, call.status);
  ChooseBasis(call, start);
  if (refuses_all_) return GivesDamage() ? call.real() : Refuse(call, start);
  // A read that hung still holds its pages, and one through the cache would wait behind it.
  if (sums_ && watcher_->HasHung(file_.path)) return JudgeFailedRead(call, asked, ETIMEDOUT, false);

  lock.unlock();
  const ssize_t count = call.real();
  const int error = errno;
  lock.lock();
  if (count < 0 && !IsTroubleOfStorage(error)) {
    errno = error;
    return count;
  }
  if (count < 0) return JudgeFailedRead(call, asked, error, true);
  // A mount may also end a file early with no error.
  const bool ended_early =
      count == 0 && file_.expected() && start < call.status.st_size && sums_ && !StandsAside(-1);
  return ended_early ? JudgeFailedRead(call, asked, ENODATA, true)
                     : JudgeRead(call, {asked.offset, static_cast<std::uint64_t>(count)});
}

bool WatchedFile::AdmitMap(int descriptor, const FileStatus& status, const FileMap& map) {
  TakeAsOpened(status);
  Settle(O_RDONLY, false);
  mapped_ = true;
  NoteUse(descriptor, {});
  // A map outlasts the sample, so it is verified even if the file is changing just now.
  if (refuses_all_ || !file_.expected() || fault_) return !refuses_all_ || GivesDamage();
  // What was verified as this sample opened it needs no second look, unless stores may follow.
  if (matched_whole_ && !recovery_ && !map.writes()) return true;
  const auto verdict = watcher_->once().VerifyMap(file_, status, descriptor, map);
  some_read_unverified_ |= !verdict;
  if (verdict) TakeVerdict(*verdict);
  watcher_->maps().Cover(map);
  return !fault_;
}

}  // namespace sureload
