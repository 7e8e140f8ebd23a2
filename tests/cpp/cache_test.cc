#include <filesystem>
#include <thread>

#include "loader/pipeline/cache/entry.h"
#include "loader/storage/pack_folder.h"
#include "os/file_lock.h"
#include "tests/cpp/harness.h"
#include "values/random.h"

namespace sureload {
namespace {

class PackTest : public LoaderFixture {
 protected:
  PackSet Open(const std::string& name, std::uint64_t bytes = 1 << 30) {
    return {std::make_shared<PackFolder>(LocalCache{folder_, bytes}), name};
  }

  static std::string Get(const PackSet& set, std::uint64_t key, std::size_t size) {
    std::string bytes(size, '\0');
    const auto place = set.Find(key);
    bytes.resize(place ? set.Read(*place, 0, bytes) : 0);
    return bytes;
  }
};

TEST_F(PackTest, WritersWithLocksOfTheirOwnLoseNothing) {
  constexpr int kKeys = 6000;
  const auto text = [](int i) { return std::to_string(100'000 + i); };
  std::vector<std::jthread> writers;
  for (int first = 0; first < 3; ++first) {
    writers.emplace_back([&, first] {
      PackSet set = Open("a");
      for (int i = first; i < kKeys; i += 2) EXPECT_TRUE(set.Put(Mix(i + 1), "#", text(i)));
    });
  }
  writers.clear();
  const PackSet set = Open("a");
  for (int i = 0; i < kKeys; ++i) ASSERT_EQ(Get(set, Mix(i + 1), 7), "#" + text(i));
  EXPECT_EQ(set.Find(Mix(kKeys + 1)), std::nullopt);
}

TEST_F(PackTest, OnlyASetThatNobodyHasOpenMakesWay) {
  const std::string record(60'000, 'x');
  std::optional<PackSet> old = Open("old", 100'000);
  ASSERT_TRUE(old->Put(1, "", record));
  EXPECT_FALSE(old->Put(2, "", record));
  PackSet fresh = Open("fresh", 100'000);
  EXPECT_FALSE(fresh.Put(1, "", record));
  EXPECT_EQ(Get(*old, 1, record.size()), record);
  old.reset();
  EXPECT_TRUE(fresh.Put(1, "", record));
  EXPECT_EQ(Open("old").Find(1), std::nullopt);
}

TEST_F(PackTest, ARecordThatTookADamagedOnesPlaceIsNotForgotten) {
  PackSet set = Open("a");
  set.Put(1, "old", "");
  const PackSet::Place place = set.Find(1).value();
  set.Forget(1, place);
  set.Put(1, "new", "");
  set.Forget(1, place);
  EXPECT_EQ(Get(set, 1, 3), "new");
}

CacheEntry FullEntry() {
  return {.decoded = {DType::kUint16, {7, 9}},
          .array = Picture(200, 100, 3),
          .steps = 2,
          .checked = true,
          .fault = Fault{Reason::kSuspect, "message", "expected", "found", 0},
          .scrutiny = Scrutiny::kStructure,
          .traits = {.picture = true, .rate = 8000, .affine = std::array<double, 12>{1, 2}},
          .reads = 2,
          .bypass = "O_DIRECT"};
}

std::optional<CacheEntry> ReadRows(const std::string& bytes, std::uint64_t salt, const Region& rows,
                                   std::size_t* total = nullptr) {
  const auto read = [&](std::uint64_t offset, std::span<char> out) {
    if (total != nullptr) *total += out.size();
    return offset > bytes.size() ? 0 : bytes.copy(out.data(), out.size(), offset);
  };
  return ReadEntry(read, salt, [&](const CacheEntry&, const Shape&) { return rows; });
}

TEST(CacheEntryTest, ACropReadsAndVerifiesOnlyItsRows) {
  const CacheEntry entry = FullEntry();
  std::string bytes = HeadOf(entry, 5) + std::string(entry.array.text());
  bytes.back() ^= 1;
  std::size_t total = 0;
  const auto part = ReadRows(bytes, 5, {60, 0, 10, 1}, &total);
  ASSERT_TRUE(part);
  EXPECT_EQ(part->array.text(), entry.array.text().substr(18'000, 3000));
  EXPECT_LT(total, bytes.size() / 3);
  EXPECT_FALSE(ReadRows(bytes, 5, {190, 0, 1, 1}));
}

TEST(CacheEntryTest, AFlippedBitACutOrAnotherKeyIsRefused) {
  const CacheEntry entry = FullEntry();
  const std::string whole = HeadOf(entry, 5) + std::string(entry.array.text());
  ASSERT_TRUE(ReadRows(whole, 5, {}));
  EXPECT_FALSE(ReadRows(whole, 6, {}));
  for (std::size_t at = 0; at < whole.size(); at += at < 300 ? 1 : 997) {
    std::string flipped = whole;
    flipped[at] ^= 1;
    ASSERT_FALSE(ReadRows(flipped, 5, {})) << at;
    ASSERT_FALSE(ReadRows(whole.substr(0, at), 5, {})) << at;
  }
}

TEST_F(PackTest, TheGoldenCacheOpens) {
  std::filesystem::copy(SURELOAD_GOLDEN "/v1.decoded", folder_ + "/sureload-decoded-1",
                        std::filesystem::copy_options::recursive);
  const auto entry = ReadRows(Get(Open("set"), 0x123456789, 4096), 5, {});
  ASSERT_TRUE(entry);
  CacheEntry expected = FullEntry();
  expected.array = Picture(4, 5, 3);
  EXPECT_EQ(entry->array.text(), expected.array.text());
  // What decoding found besides the array is read only by the build that wrote it.
  expected.traits = entry->traits;
  EXPECT_EQ(HeadOf(*entry, 5), HeadOf(expected, 5));
  EXPECT_EQ(entry->fault->row, 0);
}

TEST(CacheEntryTest, TraitsComeBack) {
  const CacheEntry entry = FullEntry();
  const Traits traits =
      ReadRows(HeadOf(entry, 5) + std::string(entry.array.text()), 5, {}).value().traits;
  EXPECT_TRUE(traits.picture);
  EXPECT_EQ(traits.rate, 8000);
  EXPECT_EQ(traits.affine, entry.traits.affine);
}

using DecodedCacheTest = LoaderFixture;

TEST_F(DecodedCacheTest, AFieldWithItsOwnCodecIsNotCachedAndSaysSo) {
  PutPoints(4);
  Spec spec = Parse("fields: {p: {path: '{n}.bin'}}\ncache: {path: c, bytes: 1MB, store: decoded}");
  spec.fields[0].codec = [](std::span<const std::byte>, const Limits&) -> Result<Array> {
    return ArrayOf<float>({1}, {1});
  };
  Loader loader = Make(spec);
  Drain(loader);
  Drain(loader);
  EXPECT_EQ(loader.stats().cache_hits, 0);
  EXPECT_EQ(loader.stats().cache_misses, 8);
  EXPECT_THAT(messages_, HasSubstr("p is not cached"));
}

TEST_F(DecodedCacheTest, AWrongReadThatPassesIsNotKeptForLaterRuns) {
  PutPoints(1);
  storage_->Plan("000.bin", {.zeros = true});
  storage_->Put("000.bin", BytesOf<float>({3, 4}));
  const std::string yaml = std::string(kPoints) + "cache: {path: c, bytes: 1MB, store: decoded}";
  EXPECT_THAT(Values<float>(Load(yaml)[0]["p"]), ElementsAre(0, 0));
  EXPECT_THAT(Values<float>(Load(yaml)[0]["p"]), ElementsAre(3, 4));
}

TEST_F(PackTest, TheWaitForALockThatIsNeverReleasedEnds) {
  const std::string path = folder_ + "/lock";
  const Descriptor first = Descriptor::Open(path, O_RDWR | O_CREAT);
  const Descriptor second = Descriptor::Open(path, O_RDWR);
  {
    const FileLock holder(first.get());
    const FileLock waiter(second.get(), std::chrono::milliseconds(1));
    EXPECT_EQ(errno, ETIMEDOUT);
    EXPECT_TRUE(holder.held());
    EXPECT_FALSE(waiter.held());
  }
  EXPECT_TRUE(FileLock(second.get()).held());
}

}  // namespace
}  // namespace sureload
