#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cmath>
#include <filesystem>
#include <thread>

#include "codecs/compression.h"
#include "loader/io/manifest.h"
#include "loader/io/retry.h"
#include "loader/syntax/text_file.h"
#include "os/cpus.h"
#include "os/descriptor.h"
#include "tests/cpp/harness.h"
#include "values/hash.h"

namespace sureload {
namespace {

class ReaderTest : public LoaderFixture {
 protected:
  ReaderTest() { PutPoints(3); }

  void ExpectTrueBytesAndOneRecovery(const std::string& reason, const std::string& more_spec = "") {
    const auto batches = Load(std::string(kPoints) + more_spec, {.batch_size = 3});
    EXPECT_THAT(Values<float>(batches.at(0)["p"]), ElementsAre(0, 0, 1, 1, 2, 2));
    EXPECT_THAT(Events(), ElementsAre("recovered " + reason + " 001.bin"));
    EXPECT_EQ(records_.at(0).bypass, "fake");
    EXPECT_EQ(records_.at(0).reads, storage_->fired() + 1);
    EXPECT_GT(storage_->fired(), 0);
  }
};

TEST_F(ReaderTest, PoisonedCacheIsBypassedWhenACheckFails) {
  storage_->Poison("001.bin", BytesOf<float>({1, NAN}));
  ExpectTrueBytesAndOneRecovery("non_finite");
}

TEST_F(ReaderTest, PoisonedCacheIsBypassedWhenTheChecksumFails) {
  storage_->Poison("001.bin", BytesOf<float>({1, 0}));
  ExpectTrueBytesAndOneRecovery("checksum", Index() + "io: {retries: 0}");
}

TEST_F(ReaderTest, StorageIsSuspectedBeforeARepair) {
  storage_->Poison("001.bin", BytesOf<float>({1, NAN}));
  ExpectTrueBytesAndOneRecovery("non_finite", "policy: {rules: [{action: fill, value: 9}]}");
}

TEST_F(ReaderTest, EioIsRetried) {
  storage_->Plan("001.bin", {.error = EIO}, 3);
  ExpectTrueBytesAndOneRecovery("unreadable");
}

TEST_F(ReaderTest, EstaleIsRetried) {
  storage_->Plan("001.bin", {.error = ESTALE});
  ExpectTrueBytesAndOneRecovery("unreadable");
}

TEST_F(ReaderTest, EarlyEndOfFileIsRetried) {
  storage_->Plan("001.bin", {.end_early = true});
  ExpectTrueBytesAndOneRecovery("unreadable");
}

TEST_F(ReaderTest, HungReadIsAbandonedAtItsDeadline) {
  storage_->Plan("001.bin", {.hang = true});
  ExpectTrueBytesAndOneRecovery("timeout", "io: {timeout: 1, concurrency: 1}");
}

TEST_F(ReaderTest, AbandonedReadCannotWriteIntoADeliveredBatch) {
  storage_->Plan("001.bin", {.hang = true});
  const auto batches = Load(std::string(kPoints) + Index() + "io: {timeout: 1}", {.batch_size = 3});
  EXPECT_THAT(Events(), ElementsAre("recovered timeout 001.bin"));
  storage_->Put("001.bin", BytesOf<float>({7, 7}));
  storage_->ReleaseHungReads();
  // The abandoned read is the storage's last other owner.
  while (storage_.use_count() > 1) std::this_thread::yield();
  EXPECT_THAT(Values<float>(batches.at(0)["p"]), ElementsAre(0, 0, 1, 1, 2, 2));
}

TEST_F(ReaderTest, RecoveryWhileLearningIsLogged) {
  storage_->Poison("001.bin", BytesOf<float>({1, NAN}));
  Load("fields: {p: {path: '{n}.bin', format: raw, dtype: float32}}", {.batch_size = 3});
  EXPECT_THAT(Events(), ElementsAre("recovered non_finite 001.bin"));
  EXPECT_FALSE(records_.at(0).step);
}

TEST_F(ReaderTest, RetriesAreBounded) {
  storage_->Plan("001.bin", {.error = EIO}, 1000);
  Load(std::string(kPoints) + "policy: skip", {.batch_size = 3});
  EXPECT_THAT(Events(), ElementsAre("rejected unreadable 001.bin"));
  EXPECT_EQ(records_.at(0).reads, 4);
}

TEST_F(ReaderTest, FileThatIsBadOnDiskIsReadTwice) {
  PutPoints(3, {1});
  Load(std::string(kPoints) + "policy: skip", {.batch_size = 3});
  EXPECT_EQ(records_.at(0).reads, 2);
}

TEST_F(ReaderTest, LoaderIsDestroyedWhileAReadHangs) {
  storage_->Plan("001.bin", {.hang = true});
  {
    Loader loader = Make(kPoints);
    EXPECT_THAT(loader.Next().value().ids, ElementsAre(0));
    storage_->AwaitOpens(3);
  }
  EXPECT_EQ(storage_->fired(), 1);
}

TEST_F(ReaderTest, LostThreadsAreBounded) {
  PutPoints(40);
  for (const auto& [path, bytes] : storage_->files()) storage_->Plan(path, {.hang = true}, 100);
  EXPECT_THAT(Thrown<OutageError>([&] {
                Load(std::string(kPoints) + "io: {timeout: 0.2, concurrency: 8}",
                     {.batch_size = 40});
              }),
              HasSubstr("reads are hanging"));
}

TEST_F(ReaderTest, ExhaustionStopsTheRunAndBlamesNoSample) {
  for (const int error : {EMFILE, ENOMEM}) {
    storage_->Plan("001.bin", {.error = error});
    EXPECT_THAT(Thrown<OutageError>([&] { Load(kPoints); }), HasSubstr("001.bin"));
  }
  EXPECT_THAT(records_, IsEmpty());
}

TEST_F(ReaderTest, VanishedRootStopsTheRunAndBlamesNoSample) {
  Loader loader = Make(kPoints);
  storage_->Unmount();
  EXPECT_THAT(Thrown<OutageError>([&] { loader.Next(); }),
              HasSubstr("the data root /data is gone"));
  EXPECT_THAT(records_, IsEmpty());
}

TEST_F(ReaderTest, EveryFlippedBitIsCaught) {
  const std::string spec = std::string(kPoints) + Index() + "policy: skip";
  for (int bit = 0; bit < 64; ++bit) {
    std::string bytes = BytesOf<float>({1, 1});
    bytes[bit / 8] = static_cast<char>(bytes[bit / 8] ^ (1 << (bit % 8)));
    storage_->Put("001.bin", bytes);
    records_.clear();
    EXPECT_THAT(Load(spec, {.batch_size = 3}).at(0).ids, ElementsAre(0, 2));
    EXPECT_THAT(Events(), ElementsAre("rejected checksum 001.bin"));
  }
}

TEST_F(ReaderTest, FileOverTheLimitIsRefused) {
  storage_->Put("001.bin", std::string(16, '\0'));
  Load(std::string(kPoints) + "limits: {file_bytes: 8}\npolicy: skip");
  EXPECT_THAT(Events(), ElementsAre("rejected too_large 001.bin"));
}

TEST(BackoffTest, DoublesUpToTenSeconds) {
  using std::chrono::milliseconds;
  EXPECT_EQ(Backoff({}, 0), milliseconds(50));
  EXPECT_EQ(Backoff({}, 2), milliseconds(200));
  EXPECT_EQ(Backoff({}, 50), milliseconds(10000));
}

using LocalFileTest = LoaderFixture;

TEST_F(LocalFileTest, BypassGivesTheSameBytesAtAnyOffset) {
  const std::string bytes(Picture(700, 1001, 3).text());
  const auto file = LocalFileSystem()->Open(Write("big", bytes), Cache::kBypass);
  std::string read(bytes.size() - 5, '\0');
  for (std::size_t at = 0; at < read.size();) {
    const std::size_t count =
        file->ReadAt(at + 5, std::as_writable_bytes(std::span(read)).subspan(at));
    ASSERT_GT(count, 0);
    at += count;
  }
  EXPECT_TRUE(read == bytes.substr(5));
  EXPECT_THAT(file->bypass(), ::testing::AnyOf("O_DIRECT", "fadvise"));
}

TEST_F(LocalFileTest, BypassEvictsCachedPages) {
  const std::string path = Write("page", std::string(4096, 'x'));
  const Descriptor fd(open(path.c_str(), O_RDONLY));
  const auto resident = [&] {
    void* map = mmap(nullptr, 4096, PROT_READ, MAP_SHARED, fd.get(), 0);
    unsigned char state = 0;
    mincore(map, 4096, &state);
    munmap(map, 4096);
    return (state & 1) == 1;
  };
  fsync(fd.get());
  posix_fadvise(fd.get(), 0, 0, POSIX_FADV_DONTNEED);
  if (resident()) GTEST_SKIP() << "this file system keeps its pages in memory";
  ReadWholeFile(path, "page");
  ASSERT_TRUE(resident());
  std::byte first{};
  LocalFileSystem()->Open(path, Cache::kBypass)->ReadAt(0, {&first, 1});
  EXPECT_FALSE(resident());
}

TEST_F(LocalFileTest, FileThatIsRewrittenMidReadFailsAndOneThatIsReplacedDoesNot) {
  for (const bool in_place : {true, false}) {
    const std::string path = Write("f", "old old ");
    std::filesystem::last_write_time(
        path, std::filesystem::last_write_time(path) - std::chrono::hours(1));
    const auto file = LocalFileSystem()->Open(path, Cache::kUse);
    const Array bytes(DType::kBytes, {8});
    ASSERT_EQ(file->ReadAt(0, bytes.bytes().first(4)), 4);
    std::filesystem::rename(Write(in_place ? "f" : "g", "new new "), path);
    const auto rest = [&] { file->ReadAt(4, bytes.bytes().subspan(4)); };
    if (in_place) {
      EXPECT_THAT(Thrown<std::system_error>(rest), HasSubstr("written to meanwhile"));
    } else {
      rest();
      EXPECT_EQ(bytes.text(), "old old ");
    }
  }
}

TEST_F(LocalFileTest, FifoIsRefusedWithoutBlocking) {
  ASSERT_EQ(mkfifo((folder_ + "/fifo").c_str(), 0600), 0);
  EXPECT_THAT(
      Thrown<std::system_error>([&] { LocalFileSystem()->Open(folder_ + "/fifo", Cache::kUse); }),
      HasSubstr("not a regular file"));
}

TEST_F(LocalFileTest, TightestCgroupQuotaCounts) {
  std::filesystem::create_directories(folder_ + "/pod/job");
  Write("pod/cpu.max", "250000 100000\n");
  Write("pod/job/cpu.max", "max 100000\n");
  EXPECT_EQ(CpuQuota(Write("self", "0::/pod/job\n"), folder_), 2.5);
  EXPECT_EQ(CpuQuota(Write("self", "0::/\n"), folder_), 0);
}

using ManifestTest = LoaderFixture;

TEST_F(ManifestTest, KeepsEveryEntryAndOddNames) {
  std::map<std::string, std::uint64_t> files = {
      {"a\nb", 1}, {"a\\nb", 2}, {"a\tb", 3}, {"\xff", 4}};
  for (int i = 0; i < 30000; ++i) files["dir/" + std::to_string(i * 7)] = i;
  Manifest manifest;
  for (const auto& [path, size] : files) manifest.Add(path, {size, Hash(path), size % 2 == 0});
  manifest.Write(folder_ + "/m");
  const Manifest read = Manifest::Read(folder_ + "/m");
  for (const auto& [path, size] : files) {
    const ManifestEntry entry = read.Find(path).value();
    ASSERT_EQ(std::tuple(entry.size, entry.hash, entry.decoded),
              std::tuple(size, Hash(path), size % 2 == 0));
  }
  for (const char* absent : {"", "a", "dir/1", "z"}) EXPECT_FALSE(read.Find(absent));
}

TEST_F(ManifestTest, DamageNeverGivesWrongEntries) {
  PutPoints(3);
  Index();
  const std::string whole = ReadWholeFile(folder_ + "/manifest", "manifest");
  for (std::size_t at = 0; at < whole.size(); ++at) {
    EXPECT_THAT(Thrown<SpecError>([&] { Manifest::Read(Write("cut", whole.substr(0, at))); }),
                HasSubstr("/cut:"));
    std::string flipped = whole;
    flipped[at] ^= 4;
    try {
      EXPECT_EQ(Manifest::Read(Write("flipped", flipped)).Find("001.bin").value().hash,
                Hash(BytesOf<float>({1, 1})));
    } catch (const SpecError& error) {
      EXPECT_THAT(error.what(), HasSubstr("/flipped:"));
    }
  }
}

TEST_F(ManifestTest, GoldenVersion1Opens) {
  const ManifestEntry entry =
      Manifest::Read(SURELOAD_GOLDEN "/v1.manifest").Find("notes/hello.txt").value();
  EXPECT_EQ(entry.size, 5);
  EXPECT_EQ(Hex(entry.hash), "9555e8555c62dcfd");
  EXPECT_EQ(entry.hash, Hash("hello"));
}

TEST_F(ManifestTest, Version1IsWrittenBackAsVersion2) {
  const std::string path = folder_ + "/again";
  Manifest::Read(SURELOAD_GOLDEN "/v1.manifest").Write(path);
  const Array text = Unwrap(FileOf(ReadWholeFile(path, "manifest")), {}).value();
  EXPECT_THAT(text.text(), testing::StartsWith("sureload-manifest\t2\t"));
  EXPECT_THAT(text.text(), HasSubstr("9555e8555c62dcfd\t5\t"));
  EXPECT_EQ(Manifest::Read(path).Find("notes/hello.txt").value().hash, Hash("hello"));
}

}  // namespace
}  // namespace sureload
