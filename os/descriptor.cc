#include "os/descriptor.h"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <chrono>

namespace sureload {

Descriptor Descriptor::Open(const std::string& path, int flags, bool close_on_exec) {
  if (close_on_exec) flags |= O_CLOEXEC;
  const auto attempt = [&] { return open(path.c_str(), flags, 0600); };
  const int fd = Uninterrupted(attempt);
  if (fd >= 0 || errno != EWOULDBLOCK || (flags & O_NONBLOCK) == 0) return Descriptor(fd);
  // Only a lease gives that, as Samba and NFS servers take. The kernel bounds the wait for it.
  flags &= ~O_NONBLOCK;
  return Descriptor(Uninterrupted(attempt));
}

Descriptor::~Descriptor() {
  if (fd_ >= 0) close(fd_);
}

std::int64_t Descriptor::Read(std::span<char> out) const {
  return Uninterrupted([&] { return read(fd_, out.data(), out.size()); });
}

std::int64_t Descriptor::ReadAt(std::uint64_t offset, std::span<char> out) const {
  return Uninterrupted(
      [&] { return pread(fd_, out.data(), out.size(), static_cast<off_t>(offset)); });
}

bool Descriptor::Write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = Uninterrupted([&] { return write(fd_, bytes.data(), bytes.size()); });
    if (written < 0) return false;
    bytes.remove_prefix(written);
  }
  return true;
}

bool Descriptor::WriteAt(std::uint64_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = Uninterrupted(
        [&] { return pwrite(fd_, bytes.data(), bytes.size(), static_cast<off_t>(offset)); });
    if (written < 0) return false;
    bytes.remove_prefix(written);
    offset += written;
  }
  return true;
}

bool Descriptor::Resize(std::uint64_t size) const {
  return ftruncate(fd_, static_cast<off_t>(size)) == 0;
}

bool Descriptor::AwaitWriter(double seconds) const {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return false;
  const std::array scratch = {Descriptor(ends[0]), Descriptor(ends[1])};
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  // Nothing wakes us for a writer that is silent. But `tee` would wait only if there is one.
  for (pollfd waited{fd_, POLLIN}; tee(fd_, ends[1], 1, SPLICE_F_NONBLOCK) == 0;) {
    const int ready = poll(&waited, 1, 1);
    if (ready > 0) break;
    if (ready < 0) return false;
    errno = ETIMEDOUT;
    if (std::chrono::steady_clock::now() > deadline) return false;
  }
  return fcntl(fd_, F_SETFL, 0) == 0;
}

void Descriptor::Replace(int other) const {
  lseek(fd_, lseek(other, 0, SEEK_CUR), SEEK_SET);
  dup3(fd_, other, (fcntl(other, F_GETFD) & FD_CLOEXEC) != 0 ? O_CLOEXEC : 0);
}

std::int64_t Advance(int descriptor, std::int64_t bytes) {
  return lseek(descriptor, bytes, SEEK_CUR);
}

}  // namespace sureload
