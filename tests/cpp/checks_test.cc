#include <cmath>

#include "loader/checks/value_rules.h"
#include "loader/spec/parse.h"
#include "tests/cpp/harness.h"
#include "values/elements.h"

namespace sureload {
namespace {

std::string Verdict(const std::string& check, const Array& array) {
  std::string reasons;
  for (const Fault& fault : CheckValues(ParseCheck(check, "check"), array))
    reasons += (reasons.empty() ? "" : " ") + std::string(Name(fault.reason));
  return reasons;
}

TEST(ValueRulesTest, OneBadValueIsFoundWhereverItLiesAndWhateverItsType) {
  const Check check = ParseCheck("{range: {0..3: [0, 9], 4: [0, 1]}}", "check");
  for (int type = 1; type <= static_cast<int>(DType::kComplexLongDouble); ++type) {
    const Array array(static_cast<DType>(type), {331, 5});
    Fill(array, 1);
    ASSERT_THAT(CheckValues(check, array), IsEmpty());
    for (std::size_t i = 0; i < array.size(); i += 3) {
      const Array element = array.View(array.dtype(), {}, i * SizeOf(array.dtype()));
      Fill(element, i % 5 == 4 ? 2 : 10);
      ASSERT_EQ(CheckValues(check, array).at(0).row, i / 5) << Name(array.dtype());
      for (const double bad : {NAN, INFINITY, -INFINITY}) {
        if (!IsFloat(array.dtype())) break;
        Fill(element, bad);
        ASSERT_EQ(CheckValues({}, array).at(0).reason, Reason::kNonFinite) << Name(array.dtype());
      }
      Fill(element, 1);
    }
  }
}

TEST(ValueRulesTest, EachRuleHoldsAtItsEdge) {
  const Array boxes = ArrayOf<float>({0.1F, NAN, 0, 65519}, {2, 2});
  EXPECT_EQ(Verdict("{}", boxes), "non_finite");
  EXPECT_EQ(Verdict("{finite: {except: [0]}}", boxes), "non_finite");
  EXPECT_EQ(Verdict("{finite: {except: [1]}, range: {0: [0, 0.1]}, fits: float16}", boxes), "");
  EXPECT_EQ(Verdict("{finite: false, range: [0, 1]}", boxes), "range");
  EXPECT_EQ(Verdict("{range: {2: [0, 1]}}", boxes), "shape");
  EXPECT_EQ(Verdict("{fits: float16}", ArrayOf<float>({65520}, {1})), "overflow");
  EXPECT_EQ(Verdict("{fits: bfloat16}", ArrayOf<float>({3.4e38F}, {1})), "overflow");
  const Array mask = ArrayOf<std::uint8_t>({0, 22, 255, 0}, {2, 2});
  EXPECT_EQ(Verdict("{values: [0..22, 255], min_nonzero: 0.5, range: [-1, 300]}", mask), "");
  EXPECT_EQ(Verdict("{values: [0..21, 255, 278], min_nonzero: 0.51}", mask), "values sparse");
  EXPECT_EQ(Verdict("{range: [300, 400]}", ArrayOf<std::uint8_t>({255}, {1})), "range");
  EXPECT_EQ(Verdict("{values: [0..2]}", ArrayOf<float>({1.5}, {1})), "values");
  EXPECT_EQ(CheckValues(ParseCheck("{values: [0..22]}", "check"), mask).at(0).found, "255");
}

TEST(ValueRulesTest, BothCountsAreWrittenAlike) {
  const Array mask(DType::kUint8, {96, 128});
  Fill(mask, 7);
  EXPECT_EQ(CheckValues(ParseCheck("{values: [0..2]}", "check"), mask).at(0).message,
            "12,288 of 12,288 values are not among 0..2; the first is 7 at row 0, column 0");
}

TEST(ElementsTest, EveryHalfSurvivesARoundTrip) {
  for (int bits = 0; bits < 0x10000; ++bits) {
    Half half;
    half.bits = bits;
    if (std::isnan(Widen(half))) continue;
    ASSERT_EQ(Half(Widen(half)).bits, bits);
  }
  EXPECT_EQ(Widen(Half(2049.0F)), 2048);
  EXPECT_EQ(Widen(Half(2051.0F)), 2052);
}

class SchemaTest : public LoaderFixture {
 protected:
  void PutImages(int count, int odd) {
    for (int i = 0; i < count; ++i)
      storage_->Put(std::to_string(100 + i) + ".png", EncodePng(Picture(i < odd ? 1 : 2, 3, 1)));
  }
};

TEST_F(SchemaTest, ShapeIsLearntFromTheMajorityAndNotTheFirst) {
  PutImages(20, 2);
  const auto batches = Load("fields: {a: {path: '{n}.png'}}\npolicy: skip", {.batch_size = 4});
  EXPECT_THAT(batches.at(0)["a"].shape(), ElementsAre(2, 2, 3, 3));
  EXPECT_THAT(Events(), ElementsAre("rejected shape 100.png", "rejected shape 101.png"));
  EXPECT_THAT(messages_, HasSubstr("a is uint8 [2, 3, 3]"));
}

TEST_F(SchemaTest, SizesThatReallyVaryNeedAnotherCollation) {
  PutImages(20, 3);
  EXPECT_THAT(Thrown<SpecError>([&] { Load("fields: {a: {path: '{n}.png'}}", {.batch_size = 4}); }),
              HasSubstr("`collate: pad`"));
  EXPECT_EQ(Load("fields: {a: {path: '{n}.png'}}").size(), 20);
  EXPECT_THAT(Load("fields: {a: {path: '{n}.png', collate: list}}", {.batch_size = 4})
                  .at(0)
                  .list("a")[2]
                  .shape(),
              ElementsAre(1, 3, 3));
  EXPECT_THAT(records_, IsEmpty());
}

TEST_F(SchemaTest, PadGrowsEveryAxis) {
  storage_->Put("0.npy", Npy("|u1", "(1, 2)", "\1\2"));
  storage_->Put("1.npy", Npy("|u1", "(2, 1)", "\3\4"));
  const Batch batch = Load("fields: {a: {path: '{n}.npy', collate: pad}}", {.batch_size = 2}).at(0);
  EXPECT_THAT(Values<std::uint8_t>(batch["a"]), ElementsAre(1, 2, 0, 0, 3, 0, 4, 0));
  EXPECT_THAT(Values<std::int64_t>(batch["a_shapes"]), ElementsAre(1, 2, 2, 1));
}

TEST_F(SchemaTest, NamedAxesMustAgreeAndDtypesMatch) {
  PutImages(2, 1);
  storage_->Put("mask", EncodePng(Picture(2, 3, 1)));
  Load(
      "fields: {a: {path: '{n}.png', check: {shape: [H, 2..3, '*']}}, b: {path: mask, color: "
      "stored, check: {shape: [H, 3]}}}\npolicy: skip");
  Load("fields: {b: {path: mask, check: {dtype: uint16}}}\npolicy: skip");
  EXPECT_THAT(Events(), ElementsAre("rejected shape mask", "rejected dtype mask"));
  EXPECT_THAT(records_.at(0).fault.message, HasSubstr("H is 2, but it is 1 in a"));
}

TEST_F(SchemaTest, OddCameraIsNamed) {
  PutImages(3, 1);
  Load("fields: {a: {paths: [100.png, 101.png, 102.png]}}\npolicy: skip");
  EXPECT_THAT(Events(), ElementsAre("rejected shape 100.png"));
}

TEST_F(SchemaTest, UsersAddCodecsAndChecksAndTheirBugsStopTheRun) {
  for (const char* text : {"a", "bb", "ccc"}) storage_->Put(text, text);
  Spec spec = Parse("fields: {a: {path: '{n}'}}\npolicy: skip");
  spec.fields[0].codec = [](std::span<const std::byte> bytes, const Limits&) -> Result<Array> {
    if (bytes.size() == 1) return Fault{Reason::kTruncated, "is too short"};
    return ArrayOf<std::int64_t>({std::ssize(bytes)}, {});
  };
  spec.fields[0].check.custom = {[](const Array& array) {
    return array.values<std::int64_t>()[0] == 2 ? std::optional(Fault{}) : std::nullopt;
  }};
  EXPECT_THAT(Values<std::int64_t>(Make(spec, {.batch_size = 3}).Next().value()["a"]),
              ElementsAre(3));
  EXPECT_THAT(Events(), ElementsAre("rejected truncated a", "rejected custom bb"));
  spec.fields[0].check.custom = {
      [](const Array&) -> std::optional<Fault> { throw std::logic_error("bug"); }};
  EXPECT_EQ(Thrown<std::logic_error>([&] { Make(spec).Next(); }), "bug");
}

}  // namespace
}  // namespace sureload
