#include "loader/io/read_attempt.h"

#include <fmt/core.h>

#include <algorithm>
#include <system_error>
#include <utility>

#include "codecs/decode.h"
#include "codecs/wrong_file.h"
#include "loader/io/read_context.h"
#include "loader/io/stamp.h"
#include "loader/io/storage_error.h"
#include "os/local_file_system.h"
#include "sureload/errors.h"
#include "values/encoding.h"
#include "values/hash.h"
#include "values/text.h"

namespace sureload {
namespace {

constexpr std::int64_t kStreamChunk = std::int64_t{8} << 20;
// Below this, one read costs less than several.
constexpr std::uint64_t kSmallestGathered = 1 << 20;

bool Opens(FileSystem& file_system, const std::string& whole) try {
  file_system.Open(whole, Cache::kUse)->Size();
  return true;
} catch (const std::system_error&) {
  return false;
}

}  // namespace

void Reader::Attempt::Run(const Options& options, std::unique_ptr<File> file) {
  const ReadContext context([this] { return !dropped(); });
  try {
    if (survey) taken = survey();
    if (taken == Take::kNothing || dropped()) return;
    if (!file && open) file = open();
    if (!file) file = options.file_system->Open(path, cache);
    // Slow storage spends its time in the open, and the memory is not taken yet.
    if (dropped()) return;
    Read(options, *file);
    arrived = !fault;
    // A retry goes without, so that trouble with the tables is never held against the file.
    if (options.seek_file && bytes && hashed && cache == Cache::kUse && CanSeek(bytes->bytes()))
      seek_table = options.seek_file->Find(hash);
    if (options.make_block_sums && bytes && size >= kLeastSizeWithBlocks)
      AppendBlockSums(bytes->bytes(), block_sums);
    if (may_remember || options.make_stamps) version = file->version();
    bypass = file->bypass();
    modified = file->modified();
    if (options.make_stamps) stamp = StampOf({version, modified});
  } catch (const std::system_error& error) {
    NoteError(options, error);
  }
  trouble = context.trouble();
  from_copy = context.from_copy();
}

void Reader::Attempt::Read(const Options& options, File& file) {
  size = file.Size();
  const std::uint64_t limit = options.limits.file_bytes;
  if (taken == Take::kWhole && size > limit && may_stream) taken = Take::kStream;
  if (taken == Take::kRanges) {
    FileBytes asked(size, VerifiedFetchFrom(file));
    for (const ByteRange& part : parts) asked.Range(part.offset, part.length);
    return KeepRanges(std::move(asked));
  }
  if (taken != Take::kWhole) {
    if (taken == Take::kStream) Stream(options, file);
    Probe probe(size, taken == Take::kStream ? FetchFrom(file) : VerifiedFetchFrom(file));
    if (!fault) structure = ExamineStructure(probe, path);
    // Damage that came after the index concerns only the reads that touch it.
    if (!damage.empty()) structure = {};
  } else if (size > limit) {
    fault = Fault{Reason::kTooLarge,
                  fmt::format("is {}, over the limit of {}; raise limits.file_bytes if it is real",
                              ByteCount(size), ByteCount(limit))};
  } else if (!gather || size < kSmallestGathered || !GatherRanges(file)) {
    ReadWhole(file);
  }
}

void Reader::Attempt::NoteError(const Options& options, const std::system_error& error) {
  const int code = error.code().value();
  if (MeansExhausted(code)) {
    throw OutageError(
        fmt::format("cannot read {}: {}{}", path, error.what(),
                    code == EMFILE ? "; raise `ulimit -n` or lower io.concurrency" : ""));
  }
  may_pass = MayPass(code);
  fault = MeansAbsent(code)
              ? Fault{Reason::kMissing, DescribeAbsence(options)}
              : Fault{Reason::kUnreadable, fmt::format("cannot be read: {}", error.what())};
  if (const auto reason = StorageError::ReasonOf(error)) fault = Fault{*reason, error.what()};
  blames_bytes = StorageError::ReasonOf(error).has_value();
  written_to = dynamic_cast<const WrittenMeanwhile*>(&error) != nullptr;
  if (dynamic_cast<const Forbidden*>(&error) != nullptr)
    fault->message = "does not exist, or may not be read: the server answered 403";
}

// macOS writes an accent as a character of its own, and most other systems as part of its letter.
std::string Reader::Attempt::DescribeAbsence(const Options& options) const {
  const std::size_t root = path.starts_with(options.root) ? options.root.size() : 0;
  for (const UnicodeForm form : {UnicodeForm::kComposed, UnicodeForm::kDecomposed}) {
    const std::string other = path.substr(0, root) + InForm(path.substr(root), form);
    if (other == path || !Opens(*options.file_system, other)) continue;
    return fmt::format(
        "does not exist, but a file's name differs from it only in Unicode form ({}); bring the "
        "names to one form",
        form == UnicodeForm::kComposed ? "NFC" : "NFD");
  }
  return "does not exist";
}

bool Reader::Attempt::ReadFully(File& file, std::uint64_t offset, std::span<std::byte> out) {
  while (!out.empty()) {
    const std::size_t count = std::min(file.ReadAt(offset, out), out.size());
    if (count == 0) {
      fault = Fault{Reason::kUnreadable,
                    fmt::format("the read ended after {} of {} bytes", offset, size)};
      may_pass = true;
      return false;
    }
    offset += count;
    out = out.subspan(count);
  }
  return true;
}

// After a fault it gives zeros, which end any walk through a structure.
Probe::Fetch Reader::Attempt::FetchFrom(File& file) {
  return [this, &file](std::uint64_t offset, std::span<std::byte> out) {
    if (fault || !ReadFully(file, offset, out)) std::ranges::fill(out, std::byte{0});
    if (taken != Take::kWhole) ReadContext::NoteProgress();
  };
}

void Reader::Attempt::ReadWhole(File& file) {
  Array buffer = into ? into() : Array();
  if (!into || buffer.size() != size)
    buffer = Array(DType::kBytes, {static_cast<std::int64_t>(size)});
  if (!ReadFully(file, 0, buffer.bytes())) return;
  // Here, and not on a decode thread, because the bytes are still in this CPU's cache.
  if (hashed) hash = Hash(buffer.bytes());
  bytes = buffer;
}

void Reader::Attempt::Stream(const Options& options, File& file) {
  const Array buffer(DType::kBytes, {kStreamChunk});
  Hasher hasher;
  for (std::uint64_t offset = 0; offset < size; offset += kStreamChunk) {
    const auto piece = buffer.bytes().first(std::min<std::uint64_t>(kStreamChunk, size - offset));
    if (!ReadFully(file, offset, piece)) return;
    hasher.Add(piece);
    if (options.make_block_sums && size >= kLeastSizeWithBlocks) AppendBlockSums(piece, block_sums);
    if (blocks && !blocks->Verify(offset, piece, size, nullptr, damage)) blocks.reset();
    ReadContext::NoteProgress();
  }
  hash = hasher.digest();
}

// Wrong bytes are handed on as they came, since the policy may keep them.
Probe::Fetch Reader::Attempt::VerifiedFetchFrom(File& file) {
  return [this, fetch = FetchFrom(file)](std::uint64_t offset, std::span<std::byte> out) {
    fetch(offset, out);
    ranges_blank = ranges_blank && AllZeros(AsText(out));
    if (blocks && !blocks->Verify(offset, out, size, fetch, damage)) blocks.reset();
  };
}

void Reader::Attempt::KeepRanges(FileBytes asked) {
  taken = Take::kRanges;
  asked.Detach();
  hash = asked.Checksum();
  ranges = std::move(asked);
}

// Returns false if the whole file is wanted after all. Only a read of it can say where it ends.
bool Reader::Attempt::GatherRanges(File& file) {
  const bool to_verify = blocks.has_value();
  FileBytes asked(size, VerifiedFetchFrom(file));
  bool gathered = false;
  try {
    gathered = gather(asked) && !fault && blocks.has_value() == to_verify;
  } catch (const StorageError& error) {
    if (!StorageError::ReasonOf(error)) throw;
  }
  // Damage that hides the file's structure would be there in all of the file too.
  const bool settled = gathered || (blocks && !fault && !damage.empty());
  may_pass = false;
  fault.reset();
  if (settled) KeepRanges(std::move(asked));
  if (!settled) damage = {};
  if (!gathered) ranges.reset();
  return settled;
}

bool Reader::Attempt::Repeats(const FileRead& file) const {
  if (!arrived || !file.arrived || size != file.size) return false;
  if (bytes && file.bytes) return bytes->text() == file.bytes->text();
  if (taken != Take::kStructure && (file.complete() || file.taken == Take::kRanges))
    return hash == file.hash;
  return !file.structure.fault == !structure.fault || bytes;
}

void Reader::Attempt::Deliver(FileRead& file) {
  if (!arrived) ranges.reset();
  static_cast<ReadResult&>(file) = std::move(static_cast<ReadResult&>(*this));
  if (arrived && !blocks) file.blocks.reset();
}

bool Reader::Attempt::blank() const {
  return bytes ? AllZeros(AsText(bytes->bytes())) : taken == Take::kRanges && ranges_blank;
}

void Reader::Attempt::Verify(const std::optional<ManifestEntry>& expected) {
  if (taken == Take::kRanges) {
    if (!blocks || damage.empty()) return;
    fault = DescribeDamage(damage, size, blocks->size());
    may_pass = blank();
    return;
  }
  if (!expected ||
      (size == expected->size && (hash == expected->hash || taken == Take::kStructure)))
    return;
  if (bytes && blocks && !blocks->Verify(0, bytes->bytes(), size, nullptr, damage)) blocks.reset();
  if (!blocks) damage = {};
  fault = DescribeDamage(damage, size, expected->size);
  if (blank() && size > 0) fault->message += " and is all zeros";
  if (const auto wrong = bytes ? FindPlaceholder(bytes->bytes()) : std::nullopt)
    fault->message += "; it " + wrong->message;
  may_pass = blank() && size == expected->size;
  fault->expected = Hex(expected->hash);
  if (taken != Take::kStructure) fault->found = Hex(hash);
}

}  // namespace sureload
