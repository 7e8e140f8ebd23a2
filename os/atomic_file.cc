#include "os/atomic_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>
#include <random>

#include "os/file_status.h"
#include "sureload/errors.h"

namespace sureload {
namespace fs = std::filesystem;

AtomicFile::AtomicFile(std::string path, std::string role)
    : path_(std::move(path)), role_(std::move(role)) {
  std::error_code absent;
  if (const fs::file_status status = fs::status(path_, absent);
      fs::exists(status) && !fs::is_regular_file(status))
    throw OutageError(
        fmt::format("{}: cannot write the {}: that is not a regular file", path_, role_));
  const fs::path folder = fs::absolute(path_).parent_path();
  // Process ids repeat between the machines that share a folder.
  temporary_ = folder / fmt::format(".sureload-{:08x}{:08x}.tmp", std::random_device()(),
                                    std::random_device()());
  if (fs::exists("/proc/self/fd", absent)) file_ = Descriptor::Open(folder, O_WRONLY | O_TMPFILE);
  if (file_.valid()) return;
  file_ = Descriptor::Open(temporary_, O_WRONLY | O_CREAT | O_EXCL);
  Require(file_.valid());
  named_ = true;
}

AtomicFile::~AtomicFile() {
  if (named_) unlink(temporary_.c_str());
}

void AtomicFile::Require(bool succeeded) const {
  if (!succeeded)
    throw OutageError(fmt::format("{}: cannot write the {}: {}", path_, role_,
                                  std::generic_category().message(errno)));
}

void AtomicFile::Commit(Readers readers) {
  const auto replaced = StatusOf(path_);
  readers.Narrow(ReadersOf(path_));
  ShareWith(file_.get(), readers, replaced ? replaced->st_mode : ~mode_t{0});
  Require(fsync(file_.get()) == 0);
  const std::string open_file = fmt::format("/proc/self/fd/{}", file_.get());
  Require(named_ || linkat(AT_FDCWD, open_file.c_str(), AT_FDCWD, temporary_.c_str(),
                           AT_SYMLINK_FOLLOW) == 0);
  named_ = true;
  Require(rename(temporary_.c_str(), path_.c_str()) == 0);
  named_ = false;
}

}  // namespace sureload
