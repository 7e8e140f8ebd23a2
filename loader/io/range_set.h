#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "sureload/fault.h"

namespace sureload {

/// Ranges of a file in ascending order, such as those that differ from their checksums.
class RangeSet {
 public:
  /// Past this many, a new range is joined to its neighbour, with the gap between them.
  static constexpr std::size_t kMostRanges = 1024;

  /// Ranges that touch are joined.
  void Add(ByteRange range);

  [[nodiscard]] bool empty() const { return ranges_.empty(); }
  /// In bytes.
  [[nodiscard]] std::uint64_t size() const;
  [[nodiscard]] const std::vector<ByteRange>& ranges() const { return ranges_; }

 private:
  std::vector<ByteRange> ranges_;
};

/// The `checksum` fault of a file of `size` bytes that had `indexed_size`. `damage` may be empty.
Fault DescribeDamage(const RangeSet& damage, std::uint64_t size, std::uint64_t indexed_size);

}  // namespace sureload
