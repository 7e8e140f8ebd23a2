#include <fmt/core.h>

#include "codecs/npz_writer.h"
#include "loader/pipeline/engine.h"
#include "loader/pipeline/evaluate.h"
#include "loader/pipeline/stages/stages.h"
#include "tests/cpp/harness.h"

namespace sureload {
namespace {

class SharedDecodeTest : public LoaderFixture {
 protected:
  static constexpr std::string_view kSmallArrays =
      "fields: {a: {path: '{n}.npz', key: a}, b: {path: '{n}.npz', key: b}}\n";

  static std::string BigNpz(float a) {
    std::string bytes;
    WriteNpz({{"a", ArrayOf<float>({a, 2}, {2})},
              {"big", ArrayOf(std::vector<float>(1 << 19, 1), {1 << 19})},
              {"b", ArrayOf<float>({3, 4}, {2})}},
             [&](std::string_view piece) { bytes += piece; });
    return bytes;
  }
};

TEST_F(SharedDecodeTest, FieldsWithTheSameOptionsGetOneDecode) {
  const std::string png = EncodePng(Picture(4, 5, 3));
  storage_->Put("0.png", png);
  const Dataset dataset(Parse("fields: {a: {path: '{n}.png'}, g: {path: '{n}.png', color: gray}, "
                              "b: {path: '{n}.png'}, c: {path: '{n}.png', collate: list}}"),
                        {storage_});
  Sample sample = PrepareSample(dataset, {0, 0});
  sample.files.at(0).read.bytes = FileOf(png);
  Evaluate(dataset, sample);
  const auto array = [&](int field) { return sample.fields[field].value.value().parts.at(0); };
  EXPECT_EQ(array(0).bytes().data(), array(2).bytes().data());
  EXPECT_THAT(array(1).shape(), ElementsAre(4, 5));
  // The user may write to a list's array.
  EXPECT_NE(array(0).bytes().data(), array(3).bytes().data());
  EXPECT_EQ(array(0).text(), array(3).text());
}

TEST_F(SharedDecodeTest, EachKeyHasItsOwnTypeAndItsOwnFault) {
  storage_->Put("0.json", R"({"a": 1, "b": [2]})");
  storage_->Put("1.json", R"({"a": 1})");
  const auto batches = Load(
      "fields: {a: {path: '{n}.json', format: json, key: a, dtype: int8}, "
      "b: {path: '{n}.json', format: json, key: b}}\npolicy: {on_bad: skip, budget: none}");
  ASSERT_EQ(batches.size(), 1);
  EXPECT_THAT(Values<std::int8_t>(batches[0]["a"]), ElementsAre(1));
  EXPECT_THAT(Values<double>(batches[0]["b"]), ElementsAre(2));
  EXPECT_THAT(Events(), ElementsAre("rejected missing 1.json"));
  EXPECT_EQ(records_[0].field, "b");
}

TEST_F(SharedDecodeTest, ArraysOfABigFileCostOnlyThemselves) {
  storage_->Put("0.npz", BigNpz(1));
  Loader loader = Make(kSmallArrays);
  const Batch batch = loader.Next().value();
  EXPECT_THAT(Values<float>(batch["a"]), ElementsAre(1, 2));
  EXPECT_THAT(Values<float>(batch["b"]), ElementsAre(3, 4));
  EXPECT_EQ(loader.stats().unverified, 1);
  EXPECT_LT(storage_->bytes_read() / storage_->opens(), BigNpz(1).size() / 20);
}

TEST_F(SharedDecodeTest, AChecksumIsStillOfTheWholeFile) {
  std::string bytes = BigNpz(1);
  storage_->Put("0.npz", bytes);
  const std::string manifest = Index();
  bytes[bytes.size() / 2] ^= 1;
  storage_->Put("0.npz", bytes);
  Load(fmt::format("{}{}policy: {{on_bad: skip, budget: none}}", kSmallArrays, manifest));
  EXPECT_THAT(Events(), ElementsAre("rejected checksum 0.npz"));
}

TEST_F(SharedDecodeTest, RangesAreRetriedAndReadPastTheCache) {
  const std::string good = BigNpz(1);
  std::string bad = good;
  bad[good.find(BytesOf<float>({1, 2}))] ^= 1;
  for (const char* name : {"0.npz", "1.npz"}) storage_->Put(name, good);
  storage_->Put("2.npz", bad);
  storage_->Put("3.npz", good.substr(0, good.size() - 10));
  storage_->Poison("0.npz", bad);
  storage_->Plan("1.npz", {.end_early = true});
  const auto batches = Load(fmt::format("{}policy: {{on_bad: skip, budget: none}}", kSmallArrays));
  EXPECT_EQ(storage_->fired(), 2);
  ASSERT_EQ(batches.size(), 2);
  for (const Batch& batch : batches) EXPECT_THAT(Values<float>(batch["a"]), ElementsAre(1, 2));
  EXPECT_THAT(Events(), ::testing::UnorderedElementsAre(
                            "recovered corrupt 0.npz", "recovered unreadable 1.npz",
                            "rejected corrupt 2.npz", "rejected truncated 3.npz"));
}

TEST_F(SharedDecodeTest, ZerosInPlaceOfRememberedRangesGetEveryRetry) {
  storage_->Put("0.npz", BigNpz(1));
  storage_->set_version("1");
  Engine engine(std::make_shared<Dataset>(Parse(kSmallArrays), DatasetOptions{storage_}),
                {.log = "", .on_message = [](Severity, const std::string&) {}}, {.last_epoch = 0});
  ASSERT_TRUE(engine.Poll(std::chrono::minutes(1)).batch);
  storage_->Plan("0.npz", {.zeros = true}, 3);
  engine.Seek(1);
  EXPECT_THAT(Values<float>(engine.Poll(std::chrono::minutes(1)).batch.value()["a"]),
              ElementsAre(1, 2));
  EXPECT_EQ(storage_->fired(), 3);
  EXPECT_EQ(engine.ledger().stats().recovered, 1);
}

}  // namespace
}  // namespace sureload
