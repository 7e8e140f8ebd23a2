#include "loader/io/block_sums.h"

#include <random>

#include "tests/cpp/harness.h"
#include "values/hash.h"
#include "values/random.h"

namespace sureload {
namespace {

std::vector<bool> BytesIn(const RangeSet& set, std::size_t size) {
  std::vector<bool> held(size);
  for (const ByteRange& range : set.ranges())
    std::fill_n(held.begin() + static_cast<std::ptrdiff_t>(range.offset), range.length, true);
  return held;
}

TEST(RangeSetTest, HoldsAllThatWasAddedInFewRangesThatDoNotTouch) {
  for (const std::size_t count : {50, 3000}) {
    std::mt19937 random(count);
    RangeSet set;
    std::vector<bool> added(50'010);
    for (std::size_t i = 0; i < count; ++i) {
      const ByteRange range = {random() % 50'000, 1 + random() % 9};
      set.Add(range);
      std::fill_n(added.begin() + static_cast<std::ptrdiff_t>(range.offset), range.length, true);
    }
    const std::vector<ByteRange>& ranges = set.ranges();
    EXPECT_LE(ranges.size(), RangeSet::kMostRanges);
    for (std::size_t i = 1; i < ranges.size(); ++i)
      ASSERT_LT(ranges[i - 1].end(), ranges[i].offset);
    const std::vector<bool> held = BytesIn(set, added.size());
    for (std::size_t at = 0; at < added.size(); ++at)
      ASSERT_TRUE(count > RangeSet::kMostRanges ? held[at] || !added[at] : held[at] == added[at]);
  }
}

using BlockSumsTest = LoaderFixture;

TEST_F(BlockSumsTest, ReadFailsIfAndOnlyIfItTouchesTheDamagedBlock) {
  // Two tables, and a last block that is short.
  constexpr std::uint64_t kSize = 1030 * kBlockSize + 77;
  Random draws(kSize);
  const auto random = [&] { return draws.Next(); };
  std::vector<std::byte> file(kSize);
  std::ranges::generate(file, [&] { return static_cast<std::byte>(random()); });
  std::string made;
  AppendBlockSums(file, made);
  BlockFileWriter writer(folder_ + "/blocks");
  writer.AddFile(Hash(file), made);
  writer.Commit({});
  const BlockSums listed =
      BlockSums::Listed(std::make_shared<BlockFile>(folder_ + "/blocks"), {kSize, Hash(file)})
          .value();
  const auto fetch = [&](std::uint64_t offset, std::span<std::byte> out) {
    std::ranges::copy(std::span(file).subspan(offset, out.size()), out.begin());
  };
  int touched = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    const auto near_the_end = [&] { return kSize - 1 - random() % (12 * kBlockSize); };
    const std::uint64_t bad = near_the_end();
    const std::uint64_t start = near_the_end();
    const std::uint64_t length = 1 + random() % std::min(kSize - start, 3 * kBlockSize);
    file[bad] ^= std::byte{4};
    RangeSet damage;
    BlockSums sums = listed;
    ASSERT_TRUE(sums.Verify(start, std::span(file).subspan(start, length), kSize, fetch, damage));
    file[bad] ^= std::byte{4};
    const std::uint64_t block = bad / kBlockSize;
    ASSERT_EQ(!damage.empty(),
              start / kBlockSize <= block && block <= (start + length - 1) / kBlockSize);
    // A block that has just been found good is still compared with what the next read gives.
    RangeSet later;
    const std::array changed = {file[start + length - 1] ^ std::byte{1}};
    ASSERT_TRUE(sums.Verify(start + length - 1, changed, kSize, fetch, later));
    ASSERT_FALSE(later.empty());
    if (damage.empty()) continue;
    ++touched;
    ASSERT_EQ(damage.ranges().at(0).offset, block * kBlockSize);
  }
  EXPECT_GT(touched, 100);
}

}  // namespace
}  // namespace sureload
