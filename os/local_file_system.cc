#include "os/local_file_system.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <system_error>

#include "os/descriptor.h"
#include "os/file_lock.h"
#include "os/file_status.h"
#include "os/shared_memory.h"

namespace sureload {
namespace {

[[noreturn]] void ThrowErrno() { throw std::system_error(errno, std::generic_category()); }

// Inode numbers are small or, on some mounts, hashes. Either way this keeps devices apart.
std::uint64_t IdentityOf(const FileStatus& status) {
  return status.st_dev * 0x9e3779b97f4a7c15 + status.st_ino;
}

class LocalFile : public File {
 public:
  LocalFile(const std::string& path, Cache cache, bool spare_locks) : spare_locks_(spare_locks) {
    if (spare_locks) fd_ = TakeSparedDescriptor(path);
    // O_NONBLOCK, or opening a FIFO would wait for a writer.
    if (!fd_.valid()) fd_ = Descriptor::Open(path, O_RDONLY | O_NONBLOCK);
    struct stat status{};
    if (!fd_.valid() || fstat(fd_.get(), &status) != 0) ThrowErrno();
    if (S_ISDIR(status.st_mode)) throw std::system_error(EISDIR, std::generic_category());
    if (!S_ISREG(status.st_mode))
      throw std::system_error(EINVAL, std::generic_category(), "not a regular file");
    size_ = status.st_size;
    // Unlike mtime, this moves when `mv` or `cp -p` puts another file in this one's place.
    changed_ = Since1970(status.st_ctim);
    version_ = VersionOf(status);
    status_ = status;
    fresh_ = WasJustWritten(status);
    AwaitWrite(fd_.get(), status);
    if (cache != Cache::kBypass) return;
    // Shared, because direct reads into private memory can be corrupted by a concurrent fork().
    bounce_.emplace(kBounceSize);
    direct_ = fcntl(fd_.get(), F_SETFL, O_DIRECT) == 0;
  }
  LocalFile(const LocalFile&) = delete;
  LocalFile& operator=(const LocalFile&) = delete;
  ~LocalFile() override {
    if (spare_locks_) CloseSparingLocks(std::move(fd_));
  }

  std::uint64_t Size() override { return size_; }

  std::size_t ReadAt(std::uint64_t offset, std::span<std::byte> out) override {
    if (bounce_) Evict(offset, out.size());
    const std::size_t count = ReadSome(offset, out);
    // Half of one version and half of the next might pass every check.
    if (struct stat now{}; (fresh_ && !ReadsAgain(offset, out.first(count))) ||
                           (count == out.size() && fstat(fd_.get(), &now) == 0 &&
                            Since1970(now.st_mtim) != Since1970(status_.st_mtim)))
      throw WrittenMeanwhile();
    return count;
  }

  [[nodiscard]] std::string_view bypass() const override {
    if (direct_) return "O_DIRECT";
    return evicted_ ? "fadvise" : "";
  }

  [[nodiscard]] std::string version() const override { return version_; }

  [[nodiscard]] std::optional<std::chrono::system_clock::time_point> modified() const override {
    return std::chrono::system_clock::time_point(changed_);
  }

 private:
  static constexpr std::size_t kBlock = 4096;
  static constexpr std::size_t kBounceSize = std::size_t{1} << 20;

  bool ReadsAgain(std::uint64_t offset, std::span<const std::byte> first) {
    AwaitWrite(fd_.get(), status_);
    std::vector<std::byte> piece(std::min(first.size(), kBounceSize));
    while (!first.empty()) {
      const std::size_t count =
          ReadSome(offset, std::span(piece).first(std::min(piece.size(), first.size())));
      if (count == 0 || std::memcmp(piece.data(), first.data(), count) != 0) return false;
      offset += count;
      first = first.subspan(count);
    }
    return true;
  }

  std::size_t ReadSome(std::uint64_t offset, std::span<std::byte> out) {
    if (direct_) {
      const std::size_t skip = offset % kBlock;
      const std::size_t size =
          std::min(kBounceSize, (skip + out.size() + kBlock - 1) / kBlock * kBlock);
      const ssize_t count = Read(bounce_->data(), size, offset - skip);
      if (count >= 0) {
        const std::size_t useful = std::min(out.size(), std::max<std::size_t>(count, skip) - skip);
        std::memcpy(out.data(), static_cast<std::byte*>(bounce_->data()) + skip, useful);
        return useful;
      }
      if (errno != EINVAL || fcntl(fd_.get(), F_SETFL, 0) != 0) ThrowErrno();
      direct_ = false;
    }
    const ssize_t count = Read(out.data(), out.size(), offset);
    if (count < 0) ThrowErrno();
    return count;
  }

  ssize_t Read(void* out, std::size_t size, std::uint64_t offset) const {
    return fd_.ReadAt(offset, {static_cast<char*>(out), size});
  }

  // O_DIRECT gets the true bytes, but only eviction keeps the next epoch from the same bad pages.
  // Either may be unavailable, and then the other has to do. The rest of a large file stays cached.
  void Evict(std::uint64_t offset, std::uint64_t size) {
    // Eviction skips a folio that lies partly outside the range, and those are up to this large.
    constexpr std::uint64_t kFolio = std::uint64_t{2} << 20;
    if (offset >= evicted_from_ && offset + size <= evicted_to_) return;
    evicted_from_ = offset / kFolio * kFolio;
    evicted_to_ = (offset + size + kFolio - 1) / kFolio * kFolio;
    evicted_ =
        posix_fadvise(fd_.get(), static_cast<off_t>(evicted_from_),
                      static_cast<off_t>(evicted_to_ - evicted_from_), POSIX_FADV_DONTNEED) == 0;
  }

  bool spare_locks_;
  Descriptor fd_;
  std::uint64_t size_ = 0;
  std::chrono::nanoseconds changed_{};
  FileStatus status_{};
  bool fresh_ = false;
  std::string version_;
  std::optional<SharedMemory> bounce_;
  bool direct_ = false;
  bool evicted_ = false;
  std::uint64_t evicted_from_ = 0;
  std::uint64_t evicted_to_ = 0;
};

class Directory {
 public:
  explicit Directory(const std::string& path) : stream_(opendir(path.c_str())) {
    if (stream_ == nullptr) ThrowErrno();
  }
  Directory(const Directory&) = delete;
  Directory& operator=(const Directory&) = delete;
  ~Directory() { closedir(stream_); }

  const dirent* Next() {
    while (true) {
      errno = 0;
      const dirent* entry = readdir(stream_);
      if (entry == nullptr && errno != 0) ThrowErrno();
      if (entry == nullptr ||
          (std::strcmp(entry->d_name, ".") != 0 && std::strcmp(entry->d_name, "..") != 0)) {
        return entry;
      }
    }
  }

  [[nodiscard]] DirectoryEntry Describe(const dirent& entry) const {
    struct stat status{};
    if (entry.d_type == DT_REG) return {entry.d_name};
    if (fstatat(dirfd(stream_), entry.d_name, &status, 0) != 0) {
      // A broken link counts as a file, so that reading it reports the cause.
      if (errno == ENOENT || errno == ELOOP || errno == ENOTDIR || errno == EACCES)
        return {entry.d_name, entry.d_type == DT_DIR};
      ThrowErrno();
    }
    return {entry.d_name, S_ISDIR(status.st_mode), IdentityOf(status)};
  }

 private:
  DIR* stream_;
};

class Local : public FileSystem {
 public:
  explicit Local(bool spare_locks) : spare_locks_(spare_locks) {}

  std::unique_ptr<File> Open(const std::string& path, Cache cache) override {
    return std::make_unique<LocalFile>(path, cache, spare_locks_);
  }

  // It opens the file, since NFS may answer a mere stat from its cache.
  FileVersion PresentVersion(const std::string& path) override {
    const LocalFile file(path, Cache::kUse, spare_locks_);
    return {file.version(), file.modified()};
  }

  std::vector<DirectoryEntry> List(const std::string& directory) override {
    Directory stream(directory);
    struct stat self{};
    if (stat(directory.c_str(), &self) != 0) ThrowErrno();
    std::vector<DirectoryEntry> entries;
    while (const dirent* entry = stream.Next()) entries.push_back(stream.Describe(*entry));
    // The caller learns identities from parents, so it cannot know that of the folder it began in.
    entries.push_back({".", true, IdentityOf(self)});
    return entries;
  }

  bool HasEntries(const std::string& root) override {
    try {
      return Directory(root).Next() != nullptr;
    } catch (const std::system_error& error) {
      // Some roots may be entered but not listed.
      if (error.code().value() == EACCES && access(root.c_str(), X_OK) == 0) return true;
      throw;
    }
  }

 private:
  bool spare_locks_;
};

}  // namespace

std::shared_ptr<FileSystem> LocalFileSystem() { return std::make_shared<Local>(false); }

std::shared_ptr<FileSystem> LockSparingFileSystem() { return std::make_shared<Local>(true); }

}  // namespace sureload
