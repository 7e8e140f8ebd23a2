#pragma once

#include <fcntl.h>

#include <cerrno>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace sureload {

/// Owns a file descriptor, or -1. What fails sets errno.
class Descriptor {
 public:
  /// With the flags of open(). Not valid on failure. O_NONBLOCK spares the wait for a FIFO's
  /// writer, but not that for a lease. A file that it creates is its owner's alone.
  static Descriptor Open(const std::string& path, int flags, bool close_on_exec = true);

  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(other.release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  [[nodiscard]] int get() const { return fd_; }
  [[nodiscard]] int release() { return std::exchange(fd_, -1); }
  [[nodiscard]] bool valid() const { return fd_ >= 0; }

  /// Both give the count, which is 0 at the end, or -1.
  [[nodiscard]] std::int64_t Read(std::span<char> out) const;
  [[nodiscard]] std::int64_t ReadAt(std::uint64_t offset, std::span<char> out) const;
  /// These give false on failure.
  [[nodiscard]] bool Write(std::string_view bytes) const;
  [[nodiscard]] bool WriteAt(std::uint64_t offset, std::string_view bytes) const;
  [[nodiscard]] bool Resize(std::uint64_t size) const;
  /// Has the system read no more than is asked for.
  void ExpectRandomReads() const { posix_fadvise(fd_, 0, 0, POSIX_FADV_RANDOM); }
  /// For a pipe that was opened with O_NONBLOCK: waits as a plain open would have, until a writer
  /// has opened it, and has reads block from then on. ETIMEDOUT says that none came.
  [[nodiscard]] bool AwaitWriter(double seconds) const;

  /// Puts this file behind the descriptor `other`, which keeps its position.
  void Replace(int other) const;

 private:
  int fd_;
};

/// Moves a descriptor's position on, and gives the new one, or -1.
std::int64_t Advance(int descriptor, std::int64_t bytes);

/// Repeats a system call that a signal interrupted.
template <typename Call>
auto Uninterrupted(Call call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

}  // namespace sureload
