#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "sureload/fault.h"

namespace sureload {

/// Reads the few parts of an untrusted file that its structure points to, and keeps track of how
/// long the file would have to be. Bytes past the end read as zero.
class Probe {
 public:
  /// Fills `out` from `offset` on, which is within the file. May throw.
  using Fetch = std::function<void(std::uint64_t offset, std::span<std::byte> out)>;

  explicit Probe(std::span<const std::byte> bytes);
  Probe(std::uint64_t size, Fetch fetch) : size_(size), fetch_(std::move(fetch)) {}

  [[nodiscard]] std::uint64_t size() const { return size_; }
  void set_big_endian(bool big) { big_endian_ = big; }

  /// As much of those bytes as there is, valid until the next call. These two require nothing.
  std::string_view Peek(std::uint64_t offset, std::uint64_t length);
  bool Holds(std::uint64_t offset, std::string_view text) {
    return Peek(offset, text.size()) == text;
  }

  /// Whether a codec's `matches` takes the file's first bytes.
  bool Matches(bool (*matches)(std::span<const std::byte>)) {
    return matches(std::as_bytes(std::span(Peek(0, 4096))));
  }

  /// Notes that the file must hold these bytes. Returns whether it does.
  bool Require(std::uint64_t offset, std::uint64_t length);
  /// An unsigned integer of up to eight bytes, which the file must hold.
  std::uint64_t Number(std::uint64_t offset, int width);
  /// Notes that the file ends before a part whose place is unknown, as in "its footer".
  void Lacks(std::string_view part) { lacks_ = part; }
  /// Notes damage other than a cut, as in "its header is no JSON".
  void Damaged(std::string_view what) { damage_ = what; }

  /// Whether nothing has been found wrong so far.
  [[nodiscard]] bool whole() const { return needed_ <= size_ && lacks_.empty() && damage_.empty(); }
  [[nodiscard]] std::optional<Fault> Verdict(std::string_view format) const;

 private:
  std::uint64_t size_;
  Fetch fetch_;
  std::string buffer_;
  // The bytes at hand, and where in the file they start.
  std::string_view window_;
  std::uint64_t start_ = 0;
  bool big_endian_ = false;
  std::uint64_t needed_ = 0;
  std::string lacks_;
  std::string damage_;
};

/// These stop at the largest value, which no file reaches.
std::uint64_t SaturatedSum(std::uint64_t a, std::uint64_t b);
std::uint64_t SaturatedProduct(std::uint64_t a, std::uint64_t b);

}  // namespace sureload
