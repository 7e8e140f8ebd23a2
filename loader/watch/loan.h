#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "os/descriptor.h"
#include "os/file_status.h"
#include "sureload/array.h"

namespace sureload {

/// Descriptors of a file itself, whose reads are answered from its verified bytes. That costs far
/// less than a Copy, but sees only the reads that libc's hooks do.
class Loan {
 public:
  Loan(Array bytes, const FileStatus& status) : bytes_(std::move(bytes)), status_(status) {}

  /// A new descriptor, or -1 if the path no longer leads to the file as it was verified.
  [[nodiscard]] int Open(const std::string& path, int flags);
  /// As FileListener::Serve, for a descriptor of this file. One that may write is left alone.
  std::optional<std::size_t> Serve(int descriptor, std::span<std::byte> out,
                                   std::optional<std::int64_t> offset);

  /// Whether so much was served that the borrowers can have read no other way.
  [[nodiscard]] bool served_all() const { return served_ >= opened_.size() * bytes_.size(); }
  /// Those that Open gave, and that are still open.
  [[nodiscard]] std::vector<int> Outstanding() const;
  /// Whether the file now holds other bytes.
  [[nodiscard]] bool DiffersFrom(const Descriptor& file) const;

 private:
  Array bytes_;
  FileStatus status_;
  std::vector<int> opened_;
  std::uint64_t served_ = 0;
};

}  // namespace sureload
