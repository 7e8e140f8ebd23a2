#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <set>

#include "codecs/registry.h"
#include "loader/checks/check_type.h"
#include "loader/spec/describe.h"
#include "loader/transforms/chain.h"
#include "tests/cpp/harness.h"
#include "values/names.h"
#include "values/overloaded.h"

namespace sureload {
namespace {

TEST(RegistriesTest, EveryCodecCanBeFoundAndHasWork) {
  std::set<std::string_view> names;
  std::set<std::string_view> endings;
  for (const FileCodec* codec : AllCodecs()) {
    SCOPED_TRACE(codec->name);
    EXPECT_TRUE(names.insert(codec->name).second);
    EXPECT_TRUE(codec->decode != nullptr || codec->probe != nullptr);
    EXPECT_TRUE(codec->format != Format::kAuto || !codec->endings.empty());
    EXPECT_TRUE(codec->gather == nullptr || ListsWord(codec->options, "key"));
    for (const std::string_view list : {codec->endings, codec->other_endings}) {
      for (const std::string_view ending : Split(list, ' '))
        EXPECT_TRUE(ending.empty() || endings.insert(ending).second) << ending;
    }
  }
  for (const auto& [format, name] : Spelling<Format>::kEntries)
    EXPECT_EQ(CodecOf(format) == nullptr, format == Format::kAuto) << name;
}

TEST(RegistriesTest, EveryCheckIsComplete) {
  for (const CheckType* check : AllChecks()) {
    const bool has_rule = std::visit(
        Overloaded{
            [](const FormRule& rule) { return rule.applies != nullptr && rule.judge != nullptr; },
            [](const ArrayRule& rule) { return rule.applies != nullptr && rule.judge != nullptr; },
            [](const ElementRule& rule) {
              return rule.applies != nullptr && rule.find != nullptr && rule.word != nullptr;
            }},
        check->rule);
    EXPECT_TRUE(has_rule && check->read != nullptr && check->describe != nullptr) << check->key;
  }
}

TEST(RegistriesTest, EveryStepCanBeWritten) {
  for (const StepType* step : AllSteps()) {
    EXPECT_TRUE(step->read != nullptr || step->bare != nullptr) << step->name;
    EXPECT_EQ(step->read == nullptr, step->schema.empty()) << step->name;
  }
}

TEST(RegistriesTest, DrawsGoByNameAndPlaceAlone) {
  const StepType first{.name = "first"};
  const StepType second{.name = "second"};
  const StepType moved = first;
  const auto draw = [](const StepType& type, std::int64_t earlier) {
    return Link{&type, nullptr, earlier}.Draws(7).Next();
  };
  EXPECT_EQ(draw(first, 0), draw(moved, 0));
  EXPECT_EQ((std::set{draw(first, 0), draw(first, 1), draw(second, 0)}).size(), 3);
}

class StepsAsTextTest : public LoaderFixture {
 protected:
  Spec SpecWith(std::string_view in_yaml, const std::vector<std::string>& added) {
    Spec spec = Parse(fmt::format("fields: {{a: {{path: '{{n}}.png', transform: {}}}}}", in_yaml));
    std::ranges::copy(added, std::back_inserter(spec.fields[0].transform));
    return spec;
  }
};

TEST_F(StepsAsTextTest, GiveWhatTheSameStepsInASpecGive) {
  for (int i = 0; i < 8; ++i)
    storage_->Put(fmt::format("{}.png", i), EncodePng(Picture(20, 30, 3)));
  const Spec whole = SpecWith("[{random_crop: 16}, {random_crop: 9}, vflip, hflip, chw]", {});
  const Spec split = SpecWith("[{random_crop: 16}]", {"random_crop: 9", "vflip", "hflip", "chw"});
  const Batch batch = Make(split, {.batch_size = 8}).Next().value();
  EXPECT_THAT(batch["a"].shape(), ElementsAre(8, 3, 9, 9));
  EXPECT_EQ(batch.Digest(), Make(whole, {.batch_size = 8}).Next().value().Digest());
  EXPECT_EQ(Describe(split), Describe(whole));
}

TEST_F(StepsAsTextTest, AMistakeNamesItsPlace) {
  const auto error = [&](std::string_view in_yaml, const std::string& step) {
    return Thrown<SpecError>([&] { Make(SpecWith(in_yaml, {step})); });
  };
  EXPECT_THAT(error("[chw]", "{resize: 4}"),
              HasSubstr("fields.a.transform[1]: works on [H, W, C]"));
  EXPECT_THAT(
      error("[]", "hflp"),
      HasSubstr("fields.a.transform[0]: unknown transform \"hflp\"; did you mean \"hflip\""));
  for (const std::string step : {"{resize: 4", "{resize: 4}, hflip", "{resize: 4} hflip"})
    EXPECT_THAT(error("[]", step),
                HasSubstr("transform[0]: not valid YAML for one value: " + step));
  EXPECT_THAT(error("[]", "{resize: 4"), HasSubstr("{resize: 4 (end of map flow not found)"));
  for (const std::string step : {"{resize: (4, 6)}", "{resize: 4, interpolation: bicubic}"})
    EXPECT_THAT(error("[]", step), HasSubstr("as in {resize: [48, 64]} or {resize: {size: 48, "));
  EXPECT_THAT(error("[]", "{hflip: 2}"),
              HasSubstr("fields.a.transform[0].hflip: must be from 0 to 1"));
}

}  // namespace
}  // namespace sureload
