#include "loader/watch/awaited_read.h"

#include <cerrno>
#include <system_error>
#include <utility>

#include "loader/io/retry.h"
#include "os/file_lock.h"

namespace sureload {

AwaitedRead::Found::~Found() { CloseSparingLocks(std::move(descriptor)); }

Take AwaitedRead::Found::Survey(const std::string& path, CachedLocalFiles& cached, int flags,
                                std::uint64_t largest) {
  const auto fail = [this](int code) {
    const std::scoped_lock lock(mutex);
    error = code;
    throw std::system_error(code, std::generic_category());
  };
  std::optional<FileStatus> now = StatusOf(path);
  // Libraries try text that may be a path, and the open that follows says that it is none.
  if (!now && errno == ENAMETOOLONG) return Take::kNothing;
  if (!now) fail(errno);
  Descriptor file;
  int refusal = 0;
  if (S_ISREG(now->st_mode) && !opened.exchange(true)) {
    cached.Learn(path, *now);
    file = Descriptor::Open(path, flags, false);
    // What is refused only as it was asked for, such as writing, the library learns by itself.
    refusal = file.valid() ? 0 : errno;
    if (refusal != 0 && MayPass(refusal) && refusal != EROFS && refusal != ETXTBSY) fail(refusal);
    if (const auto own = StatusOf(file.get())) now = own;
  }
  const std::scoped_lock lock(mutex);
  status = *now;
  if (refusal != 0) error = refusal;
  if (file.valid()) descriptor = std::move(file);
  return S_ISREG(status.st_mode) && std::cmp_less_equal(status.st_size, largest) ? Take::kWhole
                                                                                 : Take::kNothing;
}

AwaitedRead::AwaitedRead(FileRead file) : state_(std::make_shared<State>(std::move(file))) {}

Reader::Done AwaitedRead::Begin(std::function<Take()> survey) {
  state_->file.survey = std::move(survey);
  running_ = true;
  return [state = state_](const std::exception_ptr& error) {
    state->error = error;
    state->ended.Post();
  };
}

bool AwaitedRead::ReadAtOnce(Reader& reader, CachedLocalFiles& cached, int descriptor,
                             const FileStatus& status) const {
  auto open = descriptor >= 0 && file().reads == 0 ? cached.Borrow(descriptor, status) : nullptr;
  return open && reader.ReadAtOnce(file(), std::move(open));
}

void AwaitedRead::Survey(Reader& reader, const std::shared_ptr<CachedLocalFiles>& cached, int flags,
                         std::uint64_t largest) {
  found_->descriptor = cached->Open(file().path, flags, found_->status);
  if (found_->descriptor.valid()) {
    found_->opened = true;
    file().taken = Take::kNothing;
    if (std::cmp_greater(found_->status.st_size, largest) ||
        ReadAtOnce(reader, *cached, found_->descriptor.get(), found_->status))
      return;
  }
  file().open_first = [found = found_] {
    const std::scoped_lock lock(found->mutex);
    return found->descriptor.valid() ? BorrowFile(found->descriptor.get(), found->status) : nullptr;
  };
  reader.Read(file(), false, Begin([=, found = found_, path = file().path] {
                return found->Survey(path, *cached, flags, largest);
              }));
}

void AwaitedRead::Read(Reader& reader, CachedLocalFiles* cached, Take take, int descriptor,
                       const FileStatus& status) {
  // What came before was no try at these bytes, unless it failed.
  if (!file().earlier_fault) file().reads = 0;
  file().settled = false;
  if (cached != nullptr && take == Take::kWhole && ReadAtOnce(reader, *cached, descriptor, status))
    return;
  file().open_first = [=] { return descriptor >= 0 ? BorrowFile(descriptor, status) : nullptr; };
  reader.Read(file(), false, Begin([take] { return take; }));
}

void AwaitedRead::Retry(Reader& reader, Take take, const Fault& suspicion) {
  file().reads = 1;
  file().earlier_fault = suspicion;
  reader.Read(file(), true, Begin([take] { return take; }));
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

void AwaitedRead::AwaitToTheEnd(const std::function<void()>& waiting) {
  while (Await() != Wait::kDone) {
    if (waiting) waiting();
  }
}

FileStatus AwaitedRead::status() const {
  const std::scoped_lock lock(found_->mutex);
  return found_->status;
}

int AwaitedRead::error() const {
  const std::scoped_lock lock(found_->mutex);
  return found_->error;
}

int AwaitedRead::descriptor() const {
  const std::scoped_lock lock(found_->mutex);
  return found_->descriptor.get();
}

Descriptor AwaitedRead::TakeDescriptor() {
  const std::scoped_lock lock(found_->mutex);
  return std::move(found_->descriptor);
}

}  // namespace sureload
