#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "codecs/structure.h"
#include "loader/io/block_sums.h"
#include "loader/io/manifest.h"
#include "loader/io/read_memory.h"
#include "sureload/file_system.h"
#include "sureload/record.h"

namespace sureload {

/// How much of a file a read takes.
enum class Take : std::uint8_t {
  /// Its bytes.
  kWhole,
  /// Its checksum and its structure, piece by piece.
  kStream,
  kStructure,
  /// FileRead::parts, or what FileRead::gather asks for.
  kRanges,
  /// It is not even opened.
  kNothing,
};

/// What one try at a file has given.
struct ReadResult {
  Take taken = Take::kWhole;
  /// The storage gave all that was asked of it, right or wrong.
  bool arrived = false;
  /// Set also with a `checksum` fault, and unset after streaming.
  std::optional<Array> bytes;
  /// Takes the place of `bytes` after FileRead::gather.
  std::optional<FileBytes> ranges;
  /// For `bytes`; see PartRequest.
  std::string seek_table;
  /// See AppendBlockSums.
  std::string block_sums;
  std::uint64_t size = 0;
  /// Known if the file was verified or streamed, may be remembered, or the reader hashes all files.
  /// With `ranges`, it is of those.
  std::uint64_t hash = 0;
  /// Set if the bytes were not kept for someone else to examine.
  Examination structure;
  /// The file's key in the memory, or 0; and whether that has these very bytes as examined.
  std::uint64_t key = 0;
  bool known_good = false;
  /// The `checksum` fault is that the memory has other bytes. Either may be the right ones.
  bool differs = false;
  /// See StampOf. Set if the reader makes stamps.
  std::uint64_t stamp = 0;
  std::optional<std::chrono::system_clock::time_point> modified;
  /// The file cache gave it.
  bool from_copy = false;
  /// With a `checksum` fault, all that the blocks showed. With `unreadable`, whether a write was
  /// why.
  RangeSet damage;
  bool written_to = false;
};

/// A file, and all that reading it has shown so far.
struct FileRead : ReadResult {
  /// Relative to the root, or absolute.
  std::string path;
  std::optional<ManifestEntry> expected;
  /// Hash a file that is over the size limit piece by piece, and keep none of it.
  bool may_stream = false;
  /// Gives the place that the first try reads to, if it has the expected size. Unless `bytes` ends
  /// up there, an abandoned read may write to it at any later time.
  std::function<Array()> into;
  /// Decides before each try, on the reading thread and within the deadline. It may fail as a
  /// FileSystem does, and must own all that it touches.
  std::function<Take()> survey;
  /// Gives the first try its file in the file system's place. It runs as `survey` does.
  std::function<std::unique_ptr<File>()> open_first;
  /// Its absence needs no second look, nor does a write that came between.
  bool may_be_absent = false;
  bool may_be_written_to = false;
  /// Compare it with the reader's memory or, if that is set, with `memory`.
  bool may_remember = false;
  std::shared_ptr<ReadMemory> memory;
  /// Asks a big file for the ranges that are wanted of it, or returns false if all is. Like
  /// `survey`, it runs on the reading thread. `selection` tells it from others for this file.
  std::function<bool(FileBytes&)> gather;
  std::string selection;
  /// What to read where `survey` says kRanges.
  std::vector<ByteRange> parts;
  /// Ranges are verified against these, and a file that differs has its damage located by them. The
  /// reader resets them if they turn out to be lacking.
  std::optional<BlockSums> blocks;
  /// Once this has expired, nothing more is read and `done` may never be called.
  std::optional<std::weak_ptr<const void>> wanted;

  std::optional<Fault> fault;
  /// What was wrong with an earlier read than the one that gave `bytes`.
  std::optional<Fault> earlier_fault;
  int reads = 0;
  std::string bypass;
  /// Reading again would not help: a read past the cache agreed, or the retries are spent.
  bool settled = false;
  /// The last Reread gave other bytes than before.
  bool changed = false;

  /// A fault of this file, with how the file was read.
  [[nodiscard]] Finding AsFinding(Event event, const Fault& what) const {
    return {.event = event,
            .path = path,
            .fault = what,
            .reads = reads,
            .bypass = bypass,
            .action = event == Event::kKept ? std::optional(Action::kKeep) : std::nullopt};
  }
  [[nodiscard]] bool complete() const { return taken == Take::kWhole || taken == Take::kStream; }
  [[nodiscard]] bool verified() const {
    return expected && !fault && (complete() || (taken == Take::kRanges && blocks));
  }
  /// These very bytes were decoded in full before, with no fault.
  [[nodiscard]] bool vouched() const { return known_good || (verified() && expected->decoded); }
};

}  // namespace sureload
