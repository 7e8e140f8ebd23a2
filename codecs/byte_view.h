#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "codecs/options.h"
#include "values/text.h"

namespace sureload {

/// Integers at given offsets of untrusted bytes. Bytes past the end read as zero.
struct ByteView {
  Bytes bytes;
  bool big_endian = false;

  [[nodiscard]] bool Has(std::uint64_t offset, std::uint64_t size) const {
    return offset <= bytes.size() && size <= bytes.size() - offset;
  }
  [[nodiscard]] bool Holds(std::uint64_t offset, std::string_view text) const {
    return Has(offset, text.size()) && AsText(bytes).substr(offset, text.size()) == text;
  }
  [[nodiscard]] std::uint64_t Read(std::uint64_t offset, int size) const {
    if (!Has(offset, size)) return 0;
    std::uint64_t value = 0;
    for (int i = 0; i < size; ++i) {
      const std::byte next = bytes[offset + (big_endian ? i : size - 1 - i)];
      value = (value << 8) | static_cast<std::uint64_t>(next);
    }
    return value;
  }
  [[nodiscard]] std::int64_t U8(std::uint64_t offset) const { return Small(offset, 1); }
  [[nodiscard]] std::int64_t U16(std::uint64_t offset) const { return Small(offset, 2); }
  [[nodiscard]] std::int64_t U24(std::uint64_t offset) const { return Small(offset, 3); }
  [[nodiscard]] std::int64_t U32(std::uint64_t offset) const { return Small(offset, 4); }
  [[nodiscard]] float F32(std::uint64_t offset) const {
    return std::bit_cast<float>(static_cast<std::uint32_t>(Read(offset, 4)));
  }
  [[nodiscard]] double F64(std::uint64_t offset) const {
    return std::bit_cast<double>(Read(offset, 8));
  }

 private:
  [[nodiscard]] std::int64_t Small(std::uint64_t offset, int size) const {
    return static_cast<std::int64_t>(Read(offset, size));
  }
};

inline std::size_t LongestRunOfZeros(Bytes bytes) {
  const std::string_view text = AsText(bytes);
  std::size_t longest = 0;
  for (std::size_t from = 0, to = 0; (from = text.find('\0', to)) < text.size();) {
    to = std::min(text.find_first_not_of('\0', from), text.size());
    longest = std::max(longest, to - from);
  }
  return longest;
}

}  // namespace sureload
