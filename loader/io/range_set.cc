#include "loader/io/range_set.h"

#include <fmt/format.h>

#include <algorithm>

namespace sureload {

void RangeSet::Add(ByteRange range) {
  auto first = std::ranges::lower_bound(ranges_, range.offset, {}, &ByteRange::end);
  auto last = std::ranges::upper_bound(ranges_, range.end(), {}, &ByteRange::offset);
  if (first == last && ranges_.size() == kMostRanges) last == ranges_.end() ? --first : ++last;
  if (first != last) {
    const std::uint64_t start = std::min(range.offset, first->offset);
    range = {start, std::max(range.end(), (last - 1)->end()) - start};
  }
  ranges_.insert(ranges_.erase(first, last), range);
}

std::uint64_t RangeSet::size() const {
  std::uint64_t bytes = 0;
  for (const ByteRange& range : ranges_) bytes += range.length;
  return bytes;
}

Fault DescribeDamage(const RangeSet& damage, std::uint64_t size, std::uint64_t indexed_size) {
  constexpr std::size_t kMostListed = 32;
  Fault fault{Reason::kChecksum, "differs from the manifest's checksum"};
  const std::vector<ByteRange>& ranges = damage.ranges();
  if (!ranges.empty()) fault.range = ranges.front();
  if (size != indexed_size) {
    fault.message = fmt::format("has {} bytes, but had {} when indexed", size, indexed_size);
    return fault;
  }
  for (std::size_t i = 0; i < std::min(ranges.size(), kMostListed); ++i) {
    fault.message += fmt::format("{} {} to {}", i == 0 ? " in bytes" : ",", ranges[i].offset,
                                 ranges[i].end() - 1);
  }
  if (ranges.size() > kMostListed) {
    fault.message += fmt::format(", and in {} more ranges up to byte {}",
                                 ranges.size() - kMostListed, ranges.back().end() - 1);
  }
  return fault;
}

}  // namespace sureload
