#include "loader/io/reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <system_error>

#include "codecs/sniff.h"
#include "loader/io/storage_error.h"
#include "loader/spec/text_file.h"
#include "loader/values/hash.h"
#include "loader/values/text.h"
#include "sureload/errors.h"

namespace sureload {
namespace {

constexpr std::int64_t kStreamChunk = std::int64_t{8} << 20;

// Each read in flight may hang, and be retried, before the storage is called down.
int MostLostThreads(const Io& io) { return std::max(2 * io.concurrency, 2 * io.retries + 16); }

// Runs `step`, and ends the job with anything that it throws.
template <typename Step>
void OrFail(const Reader::Done& done, Step step) {
  try {
    step();
  } catch (...) {
    done(std::current_exception());
  }
}

bool SameBytes(const std::optional<Array>& a, const std::optional<Array>& b) {
  return a && b && a->text() == b->text();
}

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

  std::optional<Array> bytes;
  std::uint64_t size = 0;
  std::uint64_t hash = 0;
  std::string bypass;
  std::optional<std::chrono::system_clock::time_point> modified;
  std::optional<Fault> fault;
  bool may_pass = false;
  bool blames_bytes = false;
  std::chrono::nanoseconds wait_asked{};

  void Run(const Options& options, const std::function<void()>& renew) {
    try {
      const std::unique_ptr<File> file = options.file_system->Open(path, cache);
      size = file->Size();
      if (size <= options.limits.file_bytes) {
        ReadWhole(*file);
      } else if (may_stream) {
        Stream(*file, renew);
      } else {
        fault =
            Fault{Reason::kTooLarge,
                  fmt::format("is {}, over the limit of {}; raise limits.file_bytes if it is real",
                              ByteCount(size), ByteCount(options.limits.file_bytes))};
      }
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
                  ? Fault{Reason::kMissing, "does not exist"}
                  : Fault{Reason::kUnreadable, fmt::format("cannot be read: {}", error.what())};
      if (const auto reason = StorageError::ReasonOf(error)) fault = Fault{*reason, error.what()};
      blames_bytes = StorageError::ReasonOf(error).has_value();
      wait_asked = StorageError::WaitAskedBy(error);
    }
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

  void Stream(File& file, const std::function<void()>& renew) {
    const Array buffer(DType::kBytes, {kStreamChunk});
    Hasher hasher;
    for (std::uint64_t offset = 0; offset < size; offset += kStreamChunk) {
      const auto piece = buffer.bytes().first(std::min<std::uint64_t>(kStreamChunk, size - offset));
      if (!ReadFully(file, offset, piece)) return;
      hasher.Add(piece);
      renew();
    }
    hash = hasher.digest();
  }

  void Verify(const ManifestEntry& expected) {
    if (size == expected.size && hash == expected.hash) return;
    std::string message =
        size == expected.size
            ? "differs from the manifest's checksum"
            : fmt::format("has {} bytes, but had {} when indexed", size, expected.size);
    const bool blank = bytes && bytes->text().find_first_not_of('\0') == std::string_view::npos;
    if (blank && size > 0) message += " and is all zeros";
    if (const auto wrong = bytes ? FindPlaceholder(bytes->bytes()) : std::nullopt)
      message += "; it " + wrong->message;
    // A mount under load may answer with zeros, and again a moment later.
    may_pass = blank && size == expected.size;
    fault = Fault{Reason::kChecksum, message, Hex(expected.hash), Hex(hash)};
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

void Reader::Reread(FileRead& file, const Fault& suspicion, Done done) {
  file.changed = false;
  Try(std::make_shared<Job>(Job{file, std::move(done), true, suspicion}), {});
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
  const auto attempt = std::make_shared<Attempt>(Attempt{
      JoinPath(options_->root, file.path),
      file.reads == 0 && !HasHung(file.path) ? Cache::kUse : Cache::kBypass, file.may_stream,
      file.expected || options_->hash_all, file.reads == 0 ? file.into : nullptr});
  const auto work = [attempt, options = options_](const std::function<void()>& renew) {
    attempt->Run(*options, renew);
  };
  const auto done = [this, job, attempt](const std::exception_ptr& error) {
    if (error) return job->done(error);
    OrFail(job->done, [&] { Judge(job, *attempt); });
  };
  const auto late = [this, job](int lost) {
    OrFail(job->done, [&] {
      if (lost > MostLostThreads(options_->io)) {
        throw OutageError(
            fmt::format("{} reads are hanging, the last of {}; the storage seems to be down", lost,
                        JoinPath(options_->root, job->file.path)));
      }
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
  if (!attempt.fault && file.expected) attempt.Verify(*file.expected);
  const bool same = SameBytes(file.bytes, attempt.bytes);
  // Even with no retries, wrong bytes get the one read past the cache that is promised.
  const bool spent =
      file.reads > std::max(options_->io.retries, attempt.bytes || attempt.blames_bytes ? 1 : 0);
  if (attempt.fault && !spent) {
    if (!job->suspicion && !file.earlier_fault) file.earlier_fault = attempt.fault;
    const bool unstable = file.bytes && attempt.bytes && !same;
    if (!job->suspicion) file.bytes = attempt.bytes;
    return Try(job, attempt.may_pass || unstable
                        ? std::max(Backoff(options_->io, file.reads - 1), attempt.wait_asked)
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
    file.bytes = std::move(attempt.bytes);
    file.size = attempt.size;
    file.hash = attempt.hash;
    file.modified = attempt.modified;
    file.fault = attempt.fault;
    file.settled |= file.fault.has_value();
  }
  const bool unreachable = attempt.fault && attempt.fault->reason <= Reason::kTimeout;
  if (unreachable && !options_->root.empty() && !file.path.starts_with('/'))
    return ProbeRoot(job, 0, {});
  job->done(nullptr);
}

void Reader::ProbeRoot(const std::shared_ptr<Job>& job, int retry, std::chrono::nanoseconds delay) {
  const auto problem = std::make_shared<std::string>();
  const auto wait_asked = std::make_shared<std::chrono::nanoseconds>();
  const auto work = [problem, wait_asked, options = options_](const std::function<void()>&) {
    try {
      if (!options->file_system->HasEntries(options->root)) *problem = "it is empty";
    } catch (const std::system_error& error) {
      *problem = error.what();
      *wait_asked = StorageError::WaitAskedBy(error);
    }
  };
  const auto fail = [this, job](std::string_view cause) {
    job->done(std::make_exception_ptr(OutageError(
        fmt::format("the data root {} is gone ({}), noticed while reading {}; is it still {}?",
                    options_->root, cause, job->file.path,
                    options_->root.find("://") == std::string::npos ? "mounted" : "up"))));
  };
  const auto done = [this, job, problem, wait_asked, retry, fail](const std::exception_ptr& error) {
    if (error || problem->empty()) return job->done(error);
    OrFail(job->done, [&] {
      retry < options_->io.retries
          ? ProbeRoot(job, retry + 1, std::max(Backoff(options_->io, retry), *wait_asked))
          : fail(*problem);
    });
  };
  pool_.Run({work, done, [fail](int) { fail("it does not answer"); }}, true, delay);
}

}  // namespace sureload
