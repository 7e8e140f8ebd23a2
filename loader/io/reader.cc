#include "loader/io/reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <system_error>
#include <utility>

#include "codecs/decode.h"
#include "codecs/wrong_file.h"
#include "loader/io/outage.h"
#include "loader/io/read_context.h"
#include "loader/io/storage_error.h"
#include "loader/syntax/text_file.h"
#include "sureload/errors.h"
#include "values/encoding.h"
#include "values/hash.h"
#include "values/text.h"

namespace sureload {
namespace {

constexpr std::int64_t kStreamChunk = std::int64_t{8} << 20;
// Below this, one read costs less than several.
constexpr std::uint64_t kSmallestGathered = 1 << 20;

// Runs `step`, and ends the job with anything that it throws.
template <typename Step>
void OrFail(const Reader::Done& done, Step step) {
  try {
    step();
  } catch (...) {
    done(std::current_exception());
  }
}

constexpr std::string_view kReadDifferently =
    "has read differently before, with the same size and time, so the storage gave wrong bytes "
    "then or now; `sureload index` would let us tell which";

}  // namespace

struct Reader::Job {
  FileRead& file;
  Done done;
  bool urgent = false;
  std::optional<Fault> suspicion;
};

// One try. A hung one outlives its job, so it shares nothing with it.
struct Reader::Attempt {
  std::string path;
  Cache cache = Cache::kUse;
  bool may_stream = false;
  bool hashed = false;
  std::function<Array()> into;
  std::function<Take()> survey;
  std::function<bool(FileBytes&)> gather;
  std::optional<std::weak_ptr<const void>> wanted;

  Take taken = Take::kWhole;
  // Whether all that was to be read has been.
  bool arrived = false;
  std::optional<Array> bytes;
  std::optional<FileBytes> ranges;
  std::string seek_table;
  Examination structure;
  std::string version;
  std::uint64_t key = 0;
  bool known_good = false;
  bool differs = false;
  std::uint64_t size = 0;
  std::uint64_t hash = 0;
  std::string bypass;
  std::optional<std::chrono::system_clock::time_point> modified;
  std::optional<Fault> fault;
  bool may_pass = false;
  bool blames_bytes = false;
  // What the file system got over by itself.
  std::string trouble;
  bool from_copy = false;

  [[nodiscard]] bool dropped() const { return wanted && wanted->expired(); }

  void Run(const Options& options, std::unique_ptr<File> file = nullptr) {
    const ReadContext context([this] { return !dropped(); });
    try {
      if (survey) taken = survey();
      if (taken == Take::kNothing || dropped()) return;
      if (!file) file = options.file_system->Open(path, cache);
      // Slow storage spends its time in the open, and the memory is not taken yet.
      if (dropped()) return;
      size = file->Size();
      if (taken == Take::kWhole && size > options.limits.file_bytes && may_stream)
        taken = Take::kStream;
      if (taken != Take::kWhole) {
        if (taken == Take::kStream) Stream(*file);
        if (!fault) ExamineInPlace(*file);
      } else if (size <= options.limits.file_bytes) {
        if (!gather || size < kSmallestGathered || !ReadRanges(*file)) ReadWhole(*file);
      } else {
        fault =
            Fault{Reason::kTooLarge,
                  fmt::format("is {}, over the limit of {}; raise limits.file_bytes if it is real",
                              ByteCount(size), ByteCount(options.limits.file_bytes))};
      }
      arrived = !fault;
      // A retry goes without, so that trouble with the tables is never held against the file.
      if (options.seek_file && bytes && hashed && cache == Cache::kUse && CanSeek(bytes->bytes()))
        seek_table = options.seek_file->Find(hash);
      if (options.memory) version = file->version();
      bypass = file->bypass();
      modified = file->modified();
    } catch (const std::system_error& error) {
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
      if (dynamic_cast<const Forbidden*>(&error) != nullptr)
        fault->message = "does not exist, or may not be read: the server answered 403";
    }
    trouble = context.trouble();
    from_copy = context.from_copy();
  }

  // macOS writes an accent as a character of its own, and most other systems as part of its letter.
  [[nodiscard]] std::string DescribeAbsence(const Options& options) const {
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

  static bool Opens(FileSystem& file_system, const std::string& whole) try {
    file_system.Open(whole, Cache::kUse)->Size();
    return true;
  } catch (const std::system_error&) {
    return false;
  }

  bool ReadFully(File& file, std::uint64_t offset, std::span<std::byte> out) {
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

  void ReadWhole(File& file) {
    Array buffer = into ? into() : Array();
    if (!into || buffer.size() != size)
      buffer = Array(DType::kBytes, {static_cast<std::int64_t>(size)});
    if (!ReadFully(file, 0, buffer.bytes())) return;
    // Here, and not on a decode thread, because the bytes are still in this CPU's cache.
    if (hashed) hash = Hash(buffer.bytes());
    bytes = buffer;
  }

  // Returns false if the whole file is wanted after all. Only a read of it can say where it ends.
  bool ReadRanges(File& file) {
    FileBytes asked(size, FetchFrom(file, false));
    try {
      const bool gathered = gather(asked);
      may_pass = false;
      if (std::exchange(fault, std::nullopt) || !gathered) return false;
    } catch (const StorageError& error) {
      if (!StorageError::ReasonOf(error)) throw;
      return false;
    }
    taken = Take::kRanges;
    asked.Detach();
    hash = asked.Checksum();
    ranges = std::move(asked);
    return true;
  }

  // After a fault it gives zeros, which end any walk through a structure.
  Probe::Fetch FetchFrom(File& file, bool may_be_long) {
    return [this, &file, may_be_long](std::uint64_t offset, std::span<std::byte> out) {
      if (fault || !ReadFully(file, offset, out)) std::ranges::fill(out, std::byte{0});
      if (may_be_long) ReadContext::NoteProgress();
    };
  }

  void Stream(File& file) {
    const Array buffer(DType::kBytes, {kStreamChunk});
    Hasher hasher;
    for (std::uint64_t offset = 0; offset < size; offset += kStreamChunk) {
      const auto piece = buffer.bytes().first(std::min<std::uint64_t>(kStreamChunk, size - offset));
      if (!ReadFully(file, offset, piece)) return;
      hasher.Add(piece);
      ReadContext::NoteProgress();
    }
    hash = hasher.digest();
  }

  void ExamineInPlace(File& file) {
    Probe probe(size, FetchFrom(file, true));
    structure = ExamineStructure(probe, path);
  }

  // Whether it gave what the read before did.
  [[nodiscard]] bool Repeats(const FileRead& file) const {
    if (!arrived || !file.arrived || size != file.size) return false;
    if (bytes && file.bytes) return bytes->text() == file.bytes->text();
    if (taken != Take::kStructure && (file.complete() || file.taken == Take::kRanges))
      return hash == file.hash;
    return !file.structure.fault == !structure.fault || bytes;
  }

  // Leaves what it read in `file`.
  void Deliver(FileRead& file) {
    file.taken = taken;
    file.arrived = arrived;
    file.bytes = std::move(bytes);
    file.ranges = std::move(ranges);
    file.seek_table = std::move(seek_table);
    file.size = size;
    file.hash = hash;
    file.structure = structure;
    file.key = key;
    file.known_good = known_good;
    file.modified = modified;
    file.from_copy = from_copy;
  }

  // A mount under load may answer with zeros, and again a moment later.
  [[nodiscard]] bool blank() const {
    return bytes && bytes->text().find_first_not_of('\0') == std::string_view::npos;
  }

  void Verify(const ManifestEntry& expected) {
    if (size == expected.size && (hash == expected.hash || taken == Take::kStructure)) return;
    std::string message =
        size == expected.size
            ? "differs from the manifest's checksum"
            : fmt::format("has {} bytes, but had {} when indexed", size, expected.size);
    if (blank() && size > 0) message += " and is all zeros";
    if (const auto wrong = bytes ? FindPlaceholder(bytes->bytes()) : std::nullopt)
      message += "; it " + wrong->message;
    may_pass = blank() && size == expected.size;
    fault = Fault{Reason::kChecksum, message, Hex(expected.hash),
                  taken == Take::kStructure ? "" : Hex(hash)};
  }
};

Reader::Reader(Options options)
    : options_(std::make_shared<const Options>(std::move(options))),
      pool_({std::min(options_->cpus, options_->io.concurrency), options_->io.concurrency,
             std::chrono::duration_cast<std::chrono::nanoseconds>(
                 std::chrono::duration<double>(options_->io.timeout))}) {}

void Reader::Read(FileRead& file, bool urgent, Done done) {
  Try(std::make_shared<Job>(Job{file, std::move(done), urgent}), {});
}

bool Reader::ReadAtOnce(FileRead& file, std::unique_ptr<File> open) {
  Attempt attempt{.path = file.path, .hashed = true};
  attempt.Run(*options_, std::move(open));
  Compare(file, attempt);
  if (attempt.fault) return false;
  attempt.Deliver(file);
  file.reads = 1;
  return true;
}

void Reader::Reread(FileRead& file, const Fault& suspicion, Done done) {
  file.changed = false;
  Try(std::make_shared<Job>(Job{file, std::move(done), true, suspicion}), {});
}

void Reader::Remember(const FileRead& file, bool examined) const {
  if (file.key != 0 && !file.fault && !file.doubt && !file.known_good)
    options_->memory->Add(file.key, {file.hash, examined});
}

void Reader::Compare(const FileRead& file, Attempt& attempt) const {
  if (!attempt.arrived) return;
  if (file.expected) attempt.Verify(*file.expected);
  if (attempt.fault || !file.may_remember || attempt.version.empty() ||
      attempt.taken == Take::kStructure)
    return;
  // By what was asked for and not by what was read, since wrong bytes may change that.
  attempt.key = ReadMemory::KeyOf(file.path, attempt.size, attempt.version + file.selection);
  const auto known = options_->memory->Find(attempt.key);
  if (!known) return;
  attempt.differs = !known->Matches(attempt.hash);
  attempt.known_good = !attempt.differs && known->examined;
  if (attempt.differs) {
    attempt.fault = Fault{Reason::kChecksum, "differs from what an earlier read of it gave"};
    attempt.may_pass = attempt.blank();
  }
}

void Reader::NoteHang(const std::string& path) {
  constexpr std::size_t kMostRemembered = 10'000;
  const std::scoped_lock lock(mutex_);
  if (hung_.size() == kMostRemembered) hung_.clear();
  hung_.insert(path);
  any_hung_ = true;
}

bool Reader::HasHung(const std::string& path) {
  if (!any_hung_) return false;
  const std::scoped_lock lock(mutex_);
  return hung_.contains(path);
}

void Reader::Try(const std::shared_ptr<Job>& job, std::chrono::nanoseconds delay) {
  const FileRead& file = job->file;
  const auto attempt = std::make_shared<Attempt>(
      Attempt{JoinPath(options_->root, file.path),
              file.reads == 0 && !HasHung(file.path) ? Cache::kUse : Cache::kBypass,
              file.may_stream, file.expected || file.may_remember || options_->hash_all,
              file.reads == 0 ? file.into : nullptr, file.survey, file.gather, file.wanted});
  const auto work = [attempt, options = options_] { attempt->Run(*options); };
  const auto done = [this, job, attempt](const std::exception_ptr& error) {
    if (error) return job->done(error);
    if (attempt->dropped()) return;
    OrFail(job->done, [&] { Judge(job, *attempt); });
  };
  const auto late = [this, job](int lost) {
    OrFail(job->done, [&] {
      RequireFewHangs(lost, options_->io, JoinPath(options_->root, job->file.path));
      NoteHang(job->file.path);
      Attempt hung{.fault = Fault{
                       Reason::kTimeout,
                       fmt::format("was not read within {} s (io.timeout)", options_->io.timeout)}};
      Judge(job, hung);
    });
  };
  pool_.Run({work, done, late}, job->urgent || file.reads > 0, delay);
}

void Reader::Judge(const std::shared_ptr<Job>& job, Attempt& attempt) {
  FileRead& file = job->file;
  ++file.reads;
  if (!attempt.trouble.empty() && !job->suspicion && !file.earlier_fault)
    file.earlier_fault = Fault{Reason::kUnreadable, "cannot be read: " + attempt.trouble};
  Compare(file, attempt);
  const bool same = attempt.Repeats(file);
  const bool excused =
      file.may_be_absent && attempt.fault && attempt.fault->reason == Reason::kMissing;
  // Even with no retries, wrong bytes get the one read past the cache that is promised.
  const bool spent =
      file.reads > std::max(options_->io.retries, attempt.arrived || attempt.blames_bytes ? 1 : 0);
  if (attempt.fault && !spent && !excused) {
    if (!job->suspicion && !file.earlier_fault) file.earlier_fault = attempt.fault;
    const bool unstable = file.arrived && attempt.arrived && !same;
    if (!job->suspicion) attempt.Deliver(file);
    return Try(job, attempt.may_pass || unstable ? Backoff(options_->io, file.reads - 1)
                                                 : std::chrono::nanoseconds{});
  }
  file.bypass = attempt.bypass;
  file.settled = file.reads > 1 && (spent || same);
  if (job->suspicion) {
    // If the file cannot be read again, what the first bytes showed stands.
    file.changed = !attempt.fault && !same;
    if (file.changed && !file.earlier_fault) file.earlier_fault = job->suspicion;
  }
  if (!job->suspicion || file.changed) {
    attempt.Deliver(file);
    file.fault = attempt.differs ? std::nullopt : attempt.fault;
    file.doubt.reset();
    if (attempt.differs) {
      file.doubt = Fault{Reason::kChecksum, std::string(kReadDifferently)};
      file.earlier_fault.reset();
    }
    file.settled |= attempt.fault.has_value();
  } else if (same && !file.bytes) {
    file.bytes = std::move(attempt.bytes);
  }
  if (attempt.fault && MayBeOutage(attempt.fault->reason) && !options_->root.empty() &&
      !file.path.starts_with('/'))
    return ProbeRoot(options_->root, file.path, job->done);
  job->done(nullptr);
}

void Reader::ProbeRoot(const std::string& root, const std::string& path, const Done& then,
                       int retry, std::chrono::nanoseconds delay) {
  const auto problem = std::make_shared<std::string>();
  const auto work = [=, options = options_] {
    try {
      *problem = FindOutage(*options->file_system, root);
    } catch (const std::system_error& error) {
      *problem = error.what();
    }
  };
  const auto fail = [=](std::string_view cause) {
    then(std::make_exception_ptr(RootIsGone(root, cause, path)));
  };
  const auto done = [=, this](const std::exception_ptr& error) {
    if (error || problem->empty()) return then(error);
    OrFail(then, [&] {
      retry < options_->io.retries
          ? ProbeRoot(root, path, then, retry + 1, Backoff(options_->io, retry))
          : fail(*problem);
    });
  };
  pool_.Run({work, done, [fail](int) { fail("it does not answer"); }}, true, delay);
}

}  // namespace sureload
