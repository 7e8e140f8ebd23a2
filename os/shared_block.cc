#include "os/shared_block.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <new>

#include "os/file_status.h"

namespace sureload {
namespace {

constexpr int kFinalSeals = F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE;

std::string LabelOfBlock(const std::string& name) { return "sureload-" + name; }

// Processes come and go meanwhile, so no error here means anything.
std::shared_ptr<const SharedBlock> FindInProcess(const std::filesystem::path& process,
                                                 const std::string& link) {
  std::error_code gone;
  for (std::filesystem::directory_iterator each(process / "fd", gone), end; !gone && each != end;
       each.increment(gone)) {
    if (std::error_code closed; std::filesystem::read_symlink(*each, closed).native() != link)
      continue;
    Descriptor file = Descriptor::Open(each->path(), O_RDONLY | O_NONBLOCK);
    std::error_code closed;
    // The number may have been given to another file since, and the seals come last.
    const std::string opened =
        std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(file.get()), closed);
    const auto status = StatusOf(file.get());
    if (opened == link && status && status->st_uid == geteuid() &&
        (std::max(fcntl(file.get(), F_GET_SEALS), 0) & kFinalSeals) == kFinalSeals)
      return std::make_shared<const SharedBlock>(std::move(file), status->st_size);
  }
  return nullptr;
}

void ReleasePages(std::span<std::byte> bytes) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  void* start = bytes.data();
  std::size_t size = bytes.size();
  if (std::align(page, page, start, size) != nullptr)
    madvise(start, size / page * page, MADV_DONTNEED);
}

}  // namespace

SharedBlock::SharedBlock(Descriptor file, std::size_t size)
    : file_(std::move(file)),
      data_(mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file_.get(), 0)),
      size_(size) {
  if (data_ == MAP_FAILED) throw std::bad_alloc();
}

SharedBlock::~SharedBlock() { munmap(data_, size_); }

std::shared_ptr<const SharedBlock> SharedBlock::Find(const std::string& name) {
  const std::string link = "/memfd:" + LabelOfBlock(name) + " (deleted)";
  std::error_code error;
  for (std::filesystem::directory_iterator each("/proc", error), end; !error && each != end;
       each.increment(error)) {
    if (std::isdigit(each->path().filename().native()[0]) == 0) continue;
    const auto status = StatusOf(each->path());
    if (!status || status->st_uid != geteuid()) continue;
    if (auto block = FindInProcess(each->path(), link)) return block;
  }
  return nullptr;
}

std::shared_ptr<const SharedBlock> SharedBlock::Publish(
    const std::string& name, const std::vector<std::span<std::byte>>& pieces) {
  constexpr std::size_t kStep = std::size_t{8} << 20;
  std::size_t size = 0;
  for (const std::span<std::byte> piece : pieces) size += Padded(piece.size());
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < size) return nullptr;
  Descriptor file(memfd_create(LabelOfBlock(name).c_str(), MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file.valid() || !file.Resize(size)) return nullptr;
  std::size_t offset = 0;
  for (const std::span<std::byte> piece : pieces) {
    for (std::size_t at = 0; at < piece.size(); at += kStep) {
      const std::span<std::byte> step = piece.subspan(at, std::min(kStep, piece.size() - at));
      if (!file.WriteAt(offset + at, {reinterpret_cast<const char*>(step.data()), step.size()}))
        throw std::bad_alloc();
      ReleasePages(step);
    }
    offset += Padded(piece.size());
  }
  // Without the seals it is still good, but others will not take it.
  fcntl(file.get(), F_ADD_SEALS, kFinalSeals);
  return std::make_shared<const SharedBlock>(std::move(file), size);
}

// An abstract address needs no folder, and is free again when its holder dies. Nothing connects.
Descriptor SharedBlock::Claim(const std::string& name) {
  Descriptor claim(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_un address{.sun_family = AF_UNIX};
  (LabelOfBlock(name) + "-" + std::to_string(geteuid()))
      .copy(&address.sun_path[1], sizeof address.sun_path - 1);
  if (bind(claim.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0)
    return claim;
  const int error = errno;
  {
    const Descriptor closed = std::move(claim);
  }
  errno = error;
  return Descriptor();
}

}  // namespace sureload
