#include "loader/watch/awaited_read.h"

#include <cerrno>
#include <system_error>
#include <utility>

namespace sureload {

AwaitedRead::AwaitedRead(FileRead file) : state_(std::make_shared<State>(std::move(file))) {}

Reader::Done AwaitedRead::Begin(std::function<Take()> survey) {
  state_->file.survey = std::move(survey);
  running_ = true;
  was_cached_ = false;
  return [state = state_](const std::exception_ptr& error) {
    state->error = error;
    state->ended.Post();
  };
}

void AwaitedRead::Survey(Reader& reader, const std::shared_ptr<CachedLocalFiles>& cached,
                         std::uint64_t largest) {
  if (auto open = cached->Open(file().path, found_->status)) {
    file().taken = Take::kNothing;
    if (open->Size() > largest) return;
    was_cached_ = reader.ReadAtOnce(file(), std::move(open));
    if (was_cached_) return;
  }
  const auto survey = [cached, found = found_, path = file().path, largest] {
    const std::optional<FileStatus> known = StatusOf(path);
    if (!known) {
      // Libraries try text that may be a path, and the open that follows says that it is none.
      if (errno == ENAMETOOLONG) return Take::kNothing;
      throw std::system_error(errno, std::generic_category());
    }
    const FileStatus& status = *known;
    if (S_ISREG(status.st_mode)) cached->Learn(path, status);
    const std::scoped_lock lock(found->mutex);
    found->status = status;
    return S_ISREG(status.st_mode) && std::cmp_less_equal(status.st_size, largest) ? Take::kWhole
                                                                                   : Take::kNothing;
  };
  reader.Read(file(), false, Begin(survey));
}

void AwaitedRead::Read(Reader& reader, CachedLocalFiles* cached, Take take) {
  // What came before was no try at these bytes, unless it failed.
  if (!file().earlier_fault) file().reads = 0;
  file().settled = false;
  if (FileStatus status{}; cached != nullptr && take == Take::kWhole && file().reads == 0) {
    auto open = cached->Open(file().path, status);
    was_cached_ = open && reader.ReadAtOnce(file(), std::move(open));
    if (was_cached_) return;
  }
  reader.Read(file(), false, Begin([take] { return take; }));
}

void AwaitedRead::Reread(Reader& reader, Take take, const Fault& suspicion) {
  reader.Reread(file(), suspicion, Begin([take] { return take; }));
}

void AwaitedRead::ProbeRoot(Reader& reader, const std::string& root) {
  reader.ProbeRoot(root, file().path, Begin(nullptr));
}

AwaitedRead::Wait AwaitedRead::Await() {
  if (!running_) return Wait::kDone;
  if (const Wait wait = state_->ended.WaitFor(std::chrono::milliseconds(50)); wait != Wait::kDone)
    return wait;
  running_ = false;
  if (state_->error) std::rethrow_exception(state_->error);
  return Wait::kDone;
}

FileStatus AwaitedRead::status() const {
  const std::scoped_lock lock(found_->mutex);
  return found_->status;
}

void AwaitedRead::AwaitToTheEnd() {
  while (Await() != Wait::kDone) continue;
}

}  // namespace sureload
