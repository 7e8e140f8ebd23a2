#include <fmt/format.h>

#include <chrono>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "loader/pipeline/engine.h"
#include "tests/cpp/harness.h"

namespace sureload {
namespace {

class StorageTest : public LoaderFixture {
 protected:
  // Ten samples, each the one row [i, i].
  static std::string Shard(int first) {
    std::string tar;
    for (int i = first; i < first + 10; ++i)
      tar += TarEntry(fmt::format("{:03}.bin", i), BytesOf(std::vector(2, static_cast<float>(i))));
    return tar + std::string(1024, '\0');
  }
};

TEST_F(StorageTest, ShardsAndASmallCacheWorkOnAnyFileSystem) {
  for (int shard = 0; shard < 6; ++shard)
    storage_->Put(fmt::format("{}.tar", shard), Shard(10 * shard));
  storage_->Plan("2.tar", {.error = EIO}, 2);
  Loader loader =
      Make(std::string(kPoints) + "shards: '*.tar'\ncache: {path: cache, bytes: 160KiB}",
           {.batch_size = 20, .shuffle = true, .threads = 4});
  for (int epoch = 0; epoch < 3; ++epoch) {
    const std::vector<Batch> batches = Drain(loader);
    ASSERT_EQ(batches.size(), 3);
    for (const Batch& batch : batches) {
      for (std::size_t i = 0; i < 20; ++i)
        EXPECT_EQ(Values<float>(batch["p"]).at(2 * i), batch.ids[i]);
    }
  }
  EXPECT_EQ(storage_->fired(), 2);
  EXPECT_THAT(Events(), IsEmpty());
}

TEST_F(StorageTest, TheGoldenCopyIsUsedUntilItsSourceChanges) {
  std::filesystem::copy(SURELOAD_GOLDEN "/v2.copies", folder_ + "/sureload-cache-1",
                        std::filesystem::copy_options::recursive);
  const std::string yaml = std::string(kPoints) + "cache: {path: " + folder_ + ", bytes: 1MiB}";
  storage_->Put("000.bin", BytesOf<float>({3, 4}));
  storage_->set_version("golden");
  EXPECT_THAT(Values<float>(Load(yaml)[0]["p"]), ElementsAre(1, 2));
  storage_->set_version("later");
  EXPECT_THAT(Values<float>(Load(yaml)[0]["p"]), ElementsAre(3, 4));
  EXPECT_THAT(Events(), IsEmpty());
}

TEST_F(StorageTest, ThreadsShareTheStreamsOfCompressedShards) {
  for (int shard = 0; shard < 6; ++shard)
    storage_->Put(fmt::format("{}.tar", shard), (shard % 2 == 0 ? Gzip : Zstd)(Shard(10 * shard)));
  const Dataset dataset(Parse(std::string(kPoints) + "shards: '*.tar'"),
                        {.file_system = storage_, .may_stream = true});
  SampleLoader loader(dataset, 4);
  SampleStream stream(dataset, loader, SampleStream::Keep::kValues);
  for (int id = 0; id < 60; ++id) stream.Push({0, id});
  for (int id = 0; id < 60; ++id)
    EXPECT_THAT(
        Values<float>(stream.Pop(std::chrono::minutes(1)).value().fields[0].value.value().Whole()),
        ElementsAre(id, id));
}

TEST_F(StorageTest, ReplayRejectsAgainWhatLoadsNow) {
  PutPoints(12, {5});
  const LoaderOptions options{.batch_size = 4, .threads = 4, .log = folder_ + "/log"};
  const Batch then = Load(std::string(kPoints) + "policy: replace", options).at(1);
  ASSERT_TRUE(then.replaced[1]);
  PutPoints(12);
  const auto past = FindStep(options.log, [](const LogEntry&) { return true; }, 0, 1);
  Engine engine(std::make_shared<Dataset>(Parse(kPoints), DatasetOptions{storage_}), options, {});
  const auto replay = engine.StartReplay(0, 1, &past.value(), nullptr);
  ASSERT_TRUE(replay->Advance(std::chrono::minutes(1)));
  EXPECT_EQ(replay->result().batch.value().Digest(), then.Digest());
}

}  // namespace

}  // namespace sureload
