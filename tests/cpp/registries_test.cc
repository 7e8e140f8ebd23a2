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

// A visitor as a user's program may have it, which would not compile if Transform grew.
std::string ReleasedName(const Transform& step) {
  using namespace transform;
  return std::visit(
      Overloaded{[](const Resize&) { return "resize"; }, [](const Crop&) { return "crop"; },
                 [](const CenterCrop&) { return "center_crop"; },
                 [](const RandomCrop&) { return "random_crop"; },
                 [](const RandomResizedCrop&) { return "random_resized_crop"; },
                 [](const Hflip&) { return "hflip"; }, [](const Normalize&) { return "normalize"; },
                 [](const Scale&) { return "scale"; }, [](const Lut&) { return "lut"; },
                 [](const Columns&) { return "columns"; }, [](const Cast&) { return "cast"; },
                 [](const Chw&) { return "chw"; }},
      step);
}

TEST(RegistriesTest, EveryReleasedStructHasItsStep) {
  const auto all = []<typename... Structs>(const std::variant<Structs...>&) {
    return std::vector<Transform>{Structs{}...};
  }(Transform());
  const Chain chain = ChainOf({.transform = all});
  ASSERT_EQ(chain.size(), 12);
  for (std::size_t i = 0; i < chain.size(); ++i) {
    EXPECT_EQ(chain[i].type->name, ReleasedName(all[i]));
    EXPECT_EQ(ReleasedName(chain[i].step->AsTransform().value()), ReleasedName(all[i]));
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
  Spec SpecWith(std::string_view transform, std::vector<std::string> steps) {
    Spec spec =
        Parse(fmt::format("fields: {{a: {{path: '{{n}}.png', transform: {}}}}}", transform));
    spec.fields[0].steps = std::move(steps);
    return spec;
  }
};

TEST_F(StepsAsTextTest, GoOnFromTheStructs) {
  for (int i = 0; i < 8; ++i)
    storage_->Put(fmt::format("{}.png", i), EncodePng(Picture(20, 30, 3)));
  const Spec whole = SpecWith("[{random_crop: 16}, {random_crop: 9}, hflip, chw]", {});
  const Spec split = SpecWith("[{random_crop: 16}]", {"{random_crop: 9}", "hflip", "chw"});
  const Batch batch = Make(split, {.batch_size = 8}).Next().value();
  EXPECT_THAT(batch["a"].shape(), ElementsAre(8, 3, 9, 9));
  EXPECT_EQ(batch.Digest(), Make(whole, {.batch_size = 8}).Next().value().Digest());
  EXPECT_EQ(Describe(split), Describe(whole));
  EXPECT_THAT(Thrown<SpecError>([&] { Make(SpecWith("[chw]", {"{resize: 4}"})); }),
              HasSubstr("fields.a.transform[1]: works on [H, W, C]"));
  EXPECT_THAT(Thrown<SpecError>([&] { Make(SpecWith("[]", {"hflp"})); }),
              HasSubstr("fields.a.transform[0]: unknown transform; did you mean \"hflip\""));
}

TEST_F(StepsAsTextTest, ParserKeepsTheOrderOnceOneIsText) {
  Field field{.steps = {"hflip"}};
  Origin origin;
  ReadStep(Node::Parse("{resize: [3, 4]}", origin), field);
  EXPECT_THAT(field.transform, IsEmpty());
  EXPECT_THAT(field.steps, ElementsAre("hflip", R"({"resize":[3,4]})"));
}

}  // namespace
}  // namespace sureload
