#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <vector>

#include "sureload/array.h"

namespace sureload {

/// A file as a codec gets it: whole, or only the ranges that the codec has asked for.
class FileBytes {
 public:
  /// Fills `out` from `offset` on, which is within the file. May throw.
  using Fetch = std::function<void(std::uint64_t offset, std::span<std::byte> out)>;

  explicit FileBytes(Array whole);
  FileBytes(std::uint64_t size, Fetch fetch) : size_(size), fetch_(std::move(fetch)) {}

  [[nodiscard]] std::uint64_t size() const { return size_; }
  /// As much of those bytes as the file has. What has to be fetched is kept.
  Array Range(std::uint64_t offset, std::uint64_t length);
  Array Whole() { return Range(0, size_); }

  /// Lets go of the storage. From then on, only what was asked for before may be.
  void Detach() { fetch_ = nullptr; }
  /// The size of what is kept, and a checksum over it and its places.
  [[nodiscard]] std::uint64_t held() const;
  [[nodiscard]] std::uint64_t Checksum() const;
  /// What is kept, with no gaps.
  [[nodiscard]] Array Joined() const;

 private:
  struct Piece {
    std::uint64_t offset;
    Array bytes;
  };

  std::uint64_t size_;
  Fetch fetch_;
  // In the order that they were asked for.
  std::vector<Piece> pieces_;
  // By their offsets, those that lie within no other.
  std::map<std::uint64_t, Array> outermost_;
};

}  // namespace sureload
