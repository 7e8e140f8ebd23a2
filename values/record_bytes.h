#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "values/hash.h"

// The records of our own binary files: little-endian integers and counted texts, and a checksum.

namespace sureload {

class RecordWriter {
 public:
  RecordWriter& Number(std::uint64_t value, int size = 8) {
    for (int i = 0; i < size; ++i) bytes_ += static_cast<char>(value >> (8 * i));
    return *this;
  }
  RecordWriter& Text(std::string_view text) {
    Number(text.size(), 4).bytes_ += text;
    return *this;
  }
  [[nodiscard]] const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

/// Past the end it gives zeros and empty texts.
class RecordReader {
 public:
  explicit RecordReader(std::string_view bytes) : rest_(bytes) {}

  std::uint64_t Number(int size = 8) {
    const std::string_view bytes = Take(size);
    std::uint64_t value = 0;
    for (std::size_t i = 0; i < bytes.size(); ++i)
      value |= std::uint64_t{static_cast<std::uint8_t>(bytes[i])} << (8 * i);
    return value;
  }
  std::string_view Text() { return Take(Number(4)); }
  [[nodiscard]] bool empty() const { return rest_.empty(); }

 private:
  std::string_view Take(std::size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken.size() == size ? taken : std::string_view();
  }

  std::string_view rest_;
};

inline constexpr std::size_t kSealSize = 8;

/// The bytes, and then their checksum XOR `salt`, which ties them to what they are of.
inline std::string Sealed(std::string_view bytes, std::uint64_t salt) {
  return std::string(bytes) + RecordWriter().Number(Hash(bytes) ^ salt).bytes();
}

/// Takes the checksum off. Returns false if it is wrong.
inline bool Unseal(std::string& bytes, std::uint64_t salt) {
  if (bytes.size() < kSealSize) return false;
  const std::uint64_t seal =
      RecordReader(std::string_view(bytes).substr(bytes.size() - kSealSize)).Number();
  bytes.resize(bytes.size() - kSealSize);
  return seal == (Hash(bytes) ^ salt);
}

}  // namespace sureload
