#include "loader/watch/own_writes.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "loader/watch/watcher.h"
#include "os/open_files.h"
#include "values/random.h"

namespace sureload {
namespace {

// What a mark is about: a block by its number, or one of these.
constexpr std::uint64_t kAnyBlock = ~std::uint64_t{0};
constexpr std::uint64_t kAllBlocks = kAnyBlock - 1;
constexpr std::uint64_t kAddedBlocks = kAnyBlock - 2;
constexpr std::uint64_t kWritableMap = kAnyBlock - 3;

// A longer write marks all of its file.
constexpr std::uint64_t kLongestMarked = 16 << 20;

std::uint64_t KeyOfMark(const FileStatus& status, std::uint64_t what, bool by_sample) {
  return Mix(Mix(Mix(status.st_dev) + status.st_ino) + what) / 4 * 4 + (by_sample ? 1 : 2);
}

std::uint64_t KeyOfReplacedName(const DataFile& file) {
  return ReadMemory::KeyOf(file.place.name, 0, "replaced");
}

// HDF5 notes in its first block that it has the file open for writing. That may have been before we
// began to listen.
bool MayHaveMarkedItsHeader(const FileStatus& status, int except) {
  return Since1970(status.st_mtim) >= ProcessStartTime() && IsOpenForWriting(status, except);
}

}  // namespace

void OwnWrites::NoteReplaced(const DataFile& file, bool in_place) {
  // To remove a link leaves the file that it leads to as it is.
  if (std::error_code absent; file.expected() && (in_place || file.has_listed_name() ||
                                                  !std::filesystem::is_symlink(file.path, absent)))
    memory_.AddNumber(KeyOfReplacedName(file), 0);
  if (!in_place) return;
  // The manifest may list it under another of its names.
  if (const auto status = StatusOf(file.path); status && (file.expected() || status->st_nlink > 1))
    memory_.AddNumber(KeyOfMark(*status, kAllBlocks, true), 0);
}

void OwnWrites::NoteWrite(const DataFile& file, const FileStatus& status, ByteRange range,
                          bool by_sample) {
  if (!file.expected() && status.st_nlink <= 1) return;
  const auto mark = [&](std::uint64_t what) {
    memory_.AddNumber(KeyOfMark(status, what, by_sample), 0);
  };
  mark(kAnyBlock);
  if (!file.expected() || range.length > kLongestMarked) return mark(kAllBlocks);
  const std::uint64_t indexed = file.expected()->size;
  if (std::cmp_greater(status.st_size, indexed)) mark(kAddedBlocks);
  for (std::uint64_t block = range.offset / kBlockSize;
       range.length > 0 && block * kBlockSize < std::min(range.end(), indexed); ++block)
    mark(block);
}

void OwnWrites::NoteWritableMap(const FileStatus& status) {
  memory_.AddNumber(KeyOfMark(status, kWritableMap, true), Since1970(status.st_mtim).count());
}

bool OwnWrites::WasReplaced(const DataFile& file, const FileStatus& status) const {
  return memory_.Find(KeyOfReplacedName(file)) || memory_.Find(KeyOfMark(status, kAllBlocks, true));
}

bool OwnWrites::HasWritableMap(const FileStatus& status) const {
  return memory_.Find(KeyOfMark(status, kWritableMap, true)).has_value();
}

// The first store through a map moves the file's time, if the clock has moved on since the last.
bool OwnWrites::WasStoredInto(const FileStatus& status) const {
  const auto time = memory_.FindNumber(KeyOfMark(status, kWritableMap, true));
  return time &&
         (std::cmp_not_equal(*time, Since1970(status.st_mtim).count()) || WasJustWritten(status));
}

bool OwnWrites::MayExplain(const DataFile& file, const FileStatus& status, int except) const {
  if (!file.expected()) return IsOpenForWriting(status, except);
  return WasReplaced(file, status) || WasStoredInto(status) ||
         memory_.Find(KeyOfMark(status, kAnyBlock, true)) || MayHaveMarkedItsHeader(status, except);
}

RangeSet OwnWrites::Unwritten(const DataFile& file, const FileStatus& status, const RangeSet& wrong,
                              bool but_the_header) const {
  if (wrong.empty() || WasReplaced(file, status)) return {};
  const bool by_others =
      memory_.Find(KeyOfMark(status, kAnyBlock, false)) && IsOpenForWriting(status, -1);
  const auto marked = [&](std::uint64_t what) {
    return memory_.Find(KeyOfMark(status, what, true)) ||
           (by_others && memory_.Find(KeyOfMark(status, what, false)));
  };
  const bool header =
      but_the_header && wrong.ranges()[0].offset == 0 && MayHaveMarkedItsHeader(status, -1);
  if (marked(kAllBlocks)) return {};
  if (!header && !marked(kAnyBlock)) return wrong;
  const std::uint64_t indexed = file.expected()->size;
  RangeSet left;
  for (const ByteRange& range : wrong.ranges()) {
    for (std::uint64_t at = range.offset; at < std::min(range.end(), indexed); at += kBlockSize) {
      if (!marked(at / kBlockSize) && (at > 0 || !header))
        left.Add({at, std::min(kBlockSize, indexed - at)});
    }
    if (range.end() > indexed && !marked(kAddedBlocks)) left.Add({indexed, range.end() - indexed});
  }
  return left;
}

RangeSet OwnWrites::UnexplainedInRead(const DataFile& file, const FileStatus& status,
                                      const RangeSet& wrong) const {
  return WasStoredInto(status) ? RangeSet() : Unwritten(file, status, wrong, true);
}

RangeSet OwnWrites::UnexplainedInMap(const DataFile& file, const FileStatus& status,
                                     const RangeSet& wrong, bool located) const {
  RangeSet left = Unwritten(file, status, wrong, false);
  return !located && left.size() < wrong.size() ? RangeSet() : left;
}

}  // namespace sureload
