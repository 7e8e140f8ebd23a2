#include "loader/io/reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <system_error>
#include <utility>

#include "loader/io/outage.h"
#include "loader/io/read_attempt.h"
#include "loader/io/retry.h"
#include "loader/syntax/text_file.h"

namespace sureload {
namespace {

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

Reader::Reader(Options options)
    : options_(std::make_shared<const Options>(std::move(options))),
      pool_({std::min(options_->cpus, options_->io.concurrency), options_->io.concurrency,
             std::chrono::duration_cast<std::chrono::nanoseconds>(
                 std::chrono::duration<double>(options_->io.timeout))}) {}

void Reader::Read(FileRead& file, bool urgent, Done done) {
  Try(std::make_shared<Job>(Job{file, std::move(done), urgent}), {});
}

bool Reader::ReadAtOnce(FileRead& file, std::unique_ptr<File> open) {
  Attempt attempt{
      .path = file.path, .hashed = true, .may_remember = file.may_remember, .blocks = file.blocks};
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
  if (file.key != 0 && !file.fault && !file.known_good)
    MemoryFor(file).Add(file.key, {file.hash, examined});
}

void Reader::Compare(const FileRead& file, Attempt& attempt) const {
  if (!attempt.arrived) return;
  attempt.Verify(file.expected);
  if (attempt.fault || !file.may_remember || attempt.version.empty() ||
      attempt.taken == Take::kStructure)
    return;
  // By what was asked for and not by what was read, since wrong bytes may change that.
  attempt.key = ReadMemory::KeyOf(file.path, attempt.size, attempt.version + file.selection);
  const auto known = MemoryFor(file).Find(attempt.key);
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
  const Cache cache = file.reads == 0 && !HasHung(file.path) ? Cache::kUse : Cache::kBypass;
  const auto attempt = std::make_shared<Attempt>(
      Attempt{.path = JoinPath(options_->root, file.path),
              .cache = cache,
              .may_stream = file.may_stream,
              .hashed = file.expected || file.may_remember || options_->hash_all,
              .may_remember = file.may_remember,
              .into = file.reads == 0 ? file.into : nullptr,
              .survey = file.survey,
              .open = cache == Cache::kUse ? file.open_first : nullptr,
              .gather = file.gather,
              .parts = file.parts,
              .blocks = file.blocks,
              .wanted = file.wanted});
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
  const bool excused = attempt.fault && (attempt.fault->reason == Reason::kMissing
                                             ? file.may_be_absent
                                             : file.may_be_written_to && attempt.written_to);
  // Even with no retries, wrong bytes get the one read past the cache that is promised.
  const bool spent =
      file.reads > std::max(options_->io.retries, attempt.arrived || attempt.blames_bytes ? 1 : 0);
  if (attempt.fault && !spent && !excused) {
    if (!job->suspicion && !file.earlier_fault) file.earlier_fault = attempt.fault;
    const bool unstable = file.arrived && attempt.arrived && !same;
    if (!job->suspicion) attempt.Deliver(file);
    // A file that was there when it was indexed may be away for a moment, as on a synced drive.
    const bool awaited = file.expected && attempt.fault->reason == Reason::kMissing;
    return Try(job, attempt.may_pass || unstable || awaited ? Backoff(options_->io, file.reads - 1)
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
    file.fault =
        file.differs ? Fault{Reason::kChecksum, std::string(kReadDifferently)} : attempt.fault;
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
