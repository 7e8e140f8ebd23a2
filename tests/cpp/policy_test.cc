#include <cmath>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>

#include "loader/policy/plan.h"
#include "loader/syntax/text_file.h"
#include "os/buffer_pool.h"
#include "tests/cpp/harness.h"
#include "values/random.h"

namespace sureload {
namespace {

std::vector<std::int64_t> Ids(const std::vector<Batch>& batches) {
  std::vector<std::int64_t> ids;
  for (const Batch& batch : batches) ids.insert(ids.end(), batch.ids.begin(), batch.ids.end());
  return ids;
}

std::vector<std::string> Digests(const std::vector<Batch>& batches) {
  std::vector<std::string> digests;
  for (const Batch& batch : batches) digests.push_back(batch.Digest());
  return digests;
}

TEST(PlanTest, OrderAndSubstitutesArePinned) {
  const Plan plan({.shuffle = true, .seed = 7}, 1000, 3);
  std::vector<std::int64_t> order;
  std::vector<Candidate> tried;
  for (int i = 0; i < 4; ++i) {
    order.push_back(plan.Next(i, {}).value().id);
    tried.push_back(plan.Next(5, tried).value());
    order.push_back(tried.back().id);
  }
  EXPECT_THAT(order, ElementsAre(906, 367, 469, 497, 925, 734, 946, 473));
  // SplitMix64's published first output.
  EXPECT_EQ(Random(0).Next(), 0xe220a8397b1dcdaf);
}

TEST(PlanTest, ShuffleIsAnEvenPermutation) {
  for (const int size : {1, 2, 255, 256, 257, 5000}) {
    std::set<std::int64_t> seen;
    for (int i = 0; i < size; ++i) seen.insert(Permute(size, size, i));
    EXPECT_EQ(seen.size(), size);
    EXPECT_EQ(*seen.rbegin(), size - 1);
  }
  std::vector<int> first(5);
  for (int epoch = 0; epoch < 5000; ++epoch)
    ++first[Plan({.shuffle = true}, 5, epoch).Next(0, {}).value().id];
  EXPECT_THAT(first, ::testing::Each(::testing::AllOf(::testing::Gt(900), ::testing::Lt(1100))));
}

class PolicyTest : public LoaderFixture {
 protected:
  static std::string With(const std::string& policy) {
    return std::string(kPoints) + "policy: " + policy;
  }

  // Each step's values over all ranks, in the order of their positions, less the padding.
  std::vector<std::vector<float>> GlobalBatches(int world_size, const State* state = nullptr) {
    std::vector<std::map<std::size_t, float>> steps;
    for (int rank = 0; rank < world_size; ++rank) {
      Loader loader = Make(kPoints, {.batch_size = 8 / world_size,
                                     .shuffle = true,
                                     .seed = 3,
                                     .rank = rank,
                                     .world_size = world_size});
      if (state != nullptr) loader.Restore(*state);
      const auto batches = Drain(loader);
      if (rank == 0) steps.resize(batches.size());
      EXPECT_EQ(batches.size(), steps.size());
      for (std::size_t step = 0; step < batches.size(); ++step) {
        for (std::size_t k = 0; k < batches[step].ids.size(); ++k) {
          if (!batches[step].padding[k])
            steps.at(step)[k * world_size + rank] = Values<float>(batches[step]["p"])[2 * k];
        }
      }
    }
    std::vector<std::vector<float>> values(steps.size());
    for (std::size_t step = 0; step < steps.size(); ++step) {
      for (const auto& [position, value] : steps[step]) values[step].push_back(value);
    }
    return values;
  }
};

TEST_F(PolicyTest, ReplaceFillsTheSlotAndLogsBeforeDelivery) {
  PutPoints(8, {5});
  Loader loader = Make(With("replace"), {.batch_size = 4, .log = folder_ + "/log"});
  loader.Next();
  EXPECT_THAT(records_, IsEmpty());
  const Batch batch = loader.Next().value();
  const Record& record = records_.at(0);
  EXPECT_THAT(batch.replaced, ElementsAre(false, true, false, false));
  EXPECT_EQ(batch.ids[1], record.substitute);
  EXPECT_EQ(Values<float>(batch["p"])[2], record.substitute);
  EXPECT_EQ(std::tuple(record.step, record.position, record.id, record.name, record.field),
            std::tuple(1, 5, 5, "005", "p"));
  EXPECT_THAT(ReadWholeFile(std::filesystem::directory_iterator(folder_ + "/log")->path(), "log"),
              HasSubstr(record.ToJson() + "\n"));
}

TEST_F(PolicyTest, SkipShortensBatchesAndDropsEmptyOnes) {
  PutPoints(6, {1, 2, 3});
  const auto batches = Load(With("skip"), {.batch_size = 2});
  ASSERT_EQ(batches.size(), 2);
  EXPECT_THAT(Ids(batches), ElementsAre(0, 4, 5));
  EXPECT_EQ(batches[1].step, 2);
}

TEST_F(PolicyTest, SkipCompactsAStackedBatch) {
  PutPoints(4, {1});
  const Array p = Load("fields: {p: {path: '{n}.bin', format: raw, dtype: float32}}\npolicy: skip",
                       {.batch_size = 4})
                      .at(0)["p"];
  EXPECT_THAT(p.shape(), ElementsAre(3, 2));
  EXPECT_THAT(Values<float>(p), ElementsAre(0, 0, 2, 2, 3, 3));
}

TEST_F(PolicyTest, RanksTakeEquallyManyStepsWhenOneHasAllTheBadSamples) {
  PutPoints(17, {1, 5, 9, 13});
  for (const char* policy : {"replace", "skip"}) {
    for (int rank = 0; rank < 4; ++rank) {
      const auto batches = Load(With(policy), {.batch_size = 2, .rank = rank, .world_size = 4});
      ASSERT_EQ(batches.size(), 3);
      EXPECT_THAT(batches[2].padding, ElementsAre(rank > 0));
      if (rank != 1 || std::string(policy) != "skip") continue;
      EXPECT_THAT(batches[0].padding, ElementsAre(true));
      EXPECT_TRUE(std::isfinite(Values<float>(batches[0]["p"])[0]));
    }
  }
}

TEST_F(PolicyTest, FailComesAfterAllEarlierBatches) {
  PutPoints(8, {5});
  Loader loader = Make(With("fail"), {.batch_size = 2});
  EXPECT_THAT(loader.Next().value().ids, ElementsAre(0, 1));
  EXPECT_THAT(loader.Next().value().ids, ElementsAre(2, 3));
  for (int i = 0; i < 2; ++i)
    EXPECT_THAT(Thrown<PolicyError>([&] { loader.Next(); }), HasSubstr("005.bin"));
  EXPECT_THAT(Events(), ElementsAre("rejected non_finite 005.bin"));
  EXPECT_EQ(loader.Save().position, 4);
}

TEST_F(PolicyTest, FailRuleHoldsThoughAnotherFieldIsBadToo) {
  storage_->Put("a/0", "");
  Thrown<PolicyError>([&] {
    Load(
        "fields: {a: {path: 'a/{n}'}, b: {path: 'b/{n}'}}\npolicy: {on_bad: skip, rules: [{reason: "
        "missing, action: fail}]}");
  });
  EXPECT_THAT(Events(), ElementsAre("rejected missing b/0"));
  EXPECT_EQ(records_.at(0).also.at(0).path, "a/0");
}

TEST_F(PolicyTest, RepairsChangeOnlyTheOffenders) {
  storage_->Put("0.bin", BytesOf<float>({1, 2, NAN, 4, 5, 6}));
  EXPECT_THAT(Values<float>(Load(With("{rules: [{action: drop_rows}]}")).at(0)["p"]),
              ElementsAre(1, 2, 5, 6));
  EXPECT_THAT(Values<float>(Load(With("{rules: [{action: fill, value: -1}]}")).at(0)["p"]),
              ElementsAre(1, 2, -1, 4, 5, 6));
  EXPECT_TRUE(std::isnan(Values<float>(Load(With("{rules: [{action: keep}]}")).at(0)["p"])[2]));
  EXPECT_THAT(Events(), ElementsAre("repaired non_finite 0.bin", "repaired non_finite 0.bin",
                                    "kept non_finite 0.bin"));
  EXPECT_EQ(records_.at(0).fault.row, 1);
}

TEST_F(PolicyTest, ChecksRunAgainAfterARepairOrAKeep) {
  storage_->Put("0.bin", BytesOf<float>({1, NAN, 3}));
  const auto load = [&](const std::string& check, const std::string& rule) {
    return Load("fields: {p: {path: '{n}.bin', format: raw, dtype: float32, check: " + check +
                "}}\npolicy: {on_bad: skip, rules: [{reason: non_finite, action: " + rule + "}]}");
  };
  EXPECT_THAT(load("{shape: [3]}", "drop_rows"), IsEmpty());
  EXPECT_THAT(load("{range: [0, 5]}", "fill, value: 9"), IsEmpty());
  EXPECT_THAT(load("{range: [0, 2]}", "keep"), IsEmpty());
  EXPECT_THAT(Events(),
              ElementsAre("rejected shape 0.bin", "rejected range 0.bin", "rejected range 0.bin"));
}

TEST_F(PolicyTest, MissingMaskIsFilledToItsImagesSize) {
  storage_->Put("0.png", EncodePng(Picture(2, 2, 3)));
  storage_->Put("m/0.png", EncodePng(Picture(2, 2, 1)));
  storage_->Put("1.png", EncodePng(Picture(1, 3, 3)));
  const Array mask = Load(R"(
fields:
  mask: {path: 'm/{n}.png', color: stored, check: {shape: [H, W]}}
  rgb: {path: '{n}.png', check: {shape: [H, W, 3]}}
policy: {rules: [{field: mask, reason: missing, action: fill, value: 255}]})")
                         .at(1)["mask"];
  EXPECT_THAT(mask.shape(), ElementsAre(1, 1, 3));
  EXPECT_THAT(Values<std::uint8_t>(mask), ElementsAre(255, 255, 255));
  EXPECT_THAT(Events(), ElementsAre("repaired missing m/1.png"));
}

TEST_F(PolicyTest, KeepDeliversWhatIsLeftOfAJpegButNotOfNothing) {
  const std::string jpeg = EncodeJpeg(Picture(64, 64, 3));
  storage_->Put("0.jpg", jpeg.substr(0, jpeg.size() - 200));
  storage_->Put("1.jpg", "");
  EXPECT_THAT(
      Ids(Load("fields: {a: {path: '{n}.jpg'}}\npolicy: {on_bad: skip, rules: [{action: keep}]}")),
      ElementsAre(0));
  EXPECT_THAT(Events(), ElementsAre("kept truncated 0.jpg", "rejected empty 1.jpg"));
}

TEST_F(PolicyTest, BudgetStopsOnlyWhenItIsExceeded) {
  PutPoints(30, {0, 9, 10, 20});
  EXPECT_EQ(Load(With("{on_bad: skip, budget: {fraction: 0.2, window: 10}}")).size(), 26);
  const std::string message = Thrown<PolicyError>(
      [&] { Load(With("{on_bad: skip, budget: {fraction: 0.19, window: 11}}")); });
  EXPECT_THAT(message, ::testing::AllOf(HasSubstr("3 non_finite"), HasSubstr("009.bin"),
                                        HasSubstr("policy.budget.fraction")));
}

TEST_F(PolicyTest, TotalBudgetIsPerEpoch) {
  PutPoints(10, {1, 2});
  Loader loader = Make(With("{on_bad: skip, budget: {total: 2}}"));
  for (int epoch = 0; epoch < 3; ++epoch) EXPECT_EQ(Drain(loader).size(), 8);
  EXPECT_THAT(Thrown<PolicyError>([&] { Load(With("{on_bad: skip, budget: {total: 1}}")); }),
              HasSubstr("budget.total"));
}

TEST_F(PolicyTest, SubstitutesAreBounded) {
  for (int i = 0; i < 300; ++i) storage_->Put(std::to_string(i) + ".bin", "");
  EXPECT_THAT(Thrown<PolicyError>([&] { Load(With("{on_bad: replace, budget: none}")); }),
              HasSubstr("100 tried"));
}

TEST_F(PolicyTest, BatchesDoNotDependOnThreads) {
  PutPoints(101, {3, 17, 18, 40, 99});
  for (const char* policy : {"replace", "skip"}) {
    EXPECT_EQ(Digests(Load(With(policy), {.batch_size = 7, .shuffle = true, .threads = 1})),
              Digests(Load(With(policy), {.batch_size = 7, .shuffle = true, .threads = 8})));
  }
  EXPECT_GE(records_.size(), 20);
}

TEST_F(PolicyTest, GlobalBatchesDoNotDependOnTheWorldSize) {
  PutPoints(53, {3, 17, 18, 40, 52});
  const auto alone = GlobalBatches(1);
  EXPECT_GE(records_.size(), 5);
  EXPECT_EQ(alone.size(), 7);
  EXPECT_EQ(GlobalBatches(2), alone);
  EXPECT_EQ(GlobalBatches(4), alone);
}

TEST_F(PolicyTest, ResumesMidEpochOnAnotherWorldSize) {
  PutPoints(53, {3, 17, 18, 40, 52});
  std::set<std::string> states;
  for (int rank = 0; rank < 2; ++rank) {
    Loader loader =
        Make(kPoints, {.batch_size = 4, .shuffle = true, .seed = 3, .rank = rank, .world_size = 2});
    for (int step = 0; step < 3; ++step) loader.Next();
    states.insert(loader.Save().ToJson());
  }
  ASSERT_EQ(states.size(), 1);
  const State state = State::FromJson(*states.begin());
  auto rest = GlobalBatches(1);
  rest.erase(rest.begin(), rest.begin() + 3);
  EXPECT_EQ(GlobalBatches(4, &state), rest);
  PutPoints(54);
  EXPECT_THAT(Thrown<SpecError>([&] { Make(kPoints).Restore(state); }),
              HasSubstr("another dataset"));
}

TEST_F(PolicyTest, GoldenVersion1StateResumes) {
  PutPoints(10);
  Loader loader = Make(kPoints, {.batch_size = 2, .shuffle = true});
  loader.Restore(State::FromJson(ReadWholeFile(SURELOAD_GOLDEN "/v1.state.json", "state")));
  EXPECT_THAT(Ids(Drain(loader)), ElementsAre(9, 5, 8, 6, 0, 2));
  EXPECT_THAT(Thrown<SpecError>([] { State::FromJson(R"({"v": 2})"); }), HasSubstr("upgrade"));
  EXPECT_THAT(Thrown<SpecError>([] { State::FromJson(R"({"v": 1})"); }), HasSubstr("damaged"));
}

TEST_F(PolicyTest, EpochsDifferAndCanBeRevisited) {
  PutPoints(20);
  Loader loader = Make(kPoints, {.batch_size = 3, .shuffle = true, .drop_last = true});
  const auto first = Ids(Drain(loader));
  EXPECT_EQ(first.size(), 18);
  EXPECT_NE(Ids(Drain(loader)), first);
  loader.Epoch(0);
  EXPECT_EQ(Ids(Drain(loader)), first);
}

TEST_F(PolicyTest, PrefetchIsBoundedInBatchesAndBytes) {
  PutPoints(50);
  for (const auto& [bounds, ahead] :
       {std::pair{"{batches: 3}", 3}, {"{batches: 30, bytes: 40}", 2}}) {
    const int before = storage_->opens();
    {
      Loader loader = Make(std::string(kPoints) + "prefetch: " + bounds);
      loader.Next();
      storage_->AwaitOpens(before + 1 + ahead);
    }
    EXPECT_EQ(storage_->opens() - before, 1 + ahead);
  }
}

TEST_F(PolicyTest, PrefetchCrossesTheEndOfAnEpoch) {
  PutPoints(8);
  Loader loader = Make(kPoints);
  Drain(loader);
  storage_->AwaitOpens(12);
  EXPECT_EQ(storage_->opens("000.bin"), 2);
}

TEST(BufferPoolTest, ReusesABufferOnlyOnceItsLastViewIsGone) {
  std::optional<Array> view = Array(DType::kBytes, {1 << 20}).View(DType::kBytes, {1});
  const std::byte* address = view->bytes().data();
  EXPECT_NE(Array(DType::kBytes, {1 << 20}).bytes().data(), address);
  view.reset();
  const std::size_t allocations = GetBufferPoolStats().allocations;
  EXPECT_EQ(Array(DType::kBytes, {1 << 20}).bytes().data(), address);
  EXPECT_EQ(GetBufferPoolStats().allocations, allocations);
}

}  // namespace
}  // namespace sureload
