#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "codecs/decode.h"
#include "loader/io/seek_file.h"
#include "loader/spec/validate.h"
#include "tests/cpp/harness.h"
#include "tests/cpp/model.h"
#include "values/random.h"

namespace sureload {
namespace {

class ModelTest : public LoaderFixture {
 protected:
  static constexpr int kEpochs = 3;

  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[random_.Below(std::ssize(choices))];
  }
  int Between(int least, int most) {
    return least + static_cast<int>(random_.Below(most - least + 1));
  }

  Policy RandomPolicy() {
    Policy policy{
        Pick({Action::kReplace, Action::kReplace, Action::kSkip, Action::kSkip, Action::kFail})};
    for (int i = Between(0, 3); i > 0; --i) {
      Rule rule{Pick({"", "p", "q"}), {}, static_cast<Action>(Between(0, 5))};
      const Reason reason = Pick({Reason::kNonFinite, Reason::kRange, Reason::kMissing,
                                  Reason::kChecksum, Reason::kEmpty, Reason::kUnreadable});
      if (Between(0, 2) > 0 && CanApply(rule.action, reason)) rule.reasons = {reason};
      if (rule.action == Action::kFill) rule.value = 0;
      policy.rules.push_back(rule);
    }
    policy.budget = Pick<std::optional<Budget>>({std::nullopt, std::nullopt,
                                                 Budget{Between(0, 8) / 8.0, Between(1, 24)},
                                                 Budget{1, 10, Between(0, 9)}});
    return policy;
  }

  static std::string Path(std::size_t id, int field) {
    return fmt::format("{}/{:02}.bin", field == 0 ? "p" : "q", id);
  }

  // The samples come from a listing, a table or a manifest.
  Spec Build(World& world) {
    const int source = Between(0, 2);
    const int one_in = Pick({1, 3, 6, 20});
    world = {std::vector<std::array<Flaw, 2>>(Between(1, 30)), RandomPolicy()};
    storage_ = std::make_shared<FakeStorage>();
    storage_->Put("README", "The root is not empty.");
    storage_->Put("photo.jpg", photo_);
    std::string table = "n\n";
    std::vector<std::function<void()>> later;
    for (std::size_t id = 0; id < world.flaws.size(); ++id) {
      table += fmt::format("{:02}\n", id);
      for (const int field : {0, 1}) {
        const int worst = std::min(5 + source + (source == 0 ? field : 0), 7);
        const Flaw flaw = world.flaws[id].at(field) =
            static_cast<Flaw>(Between(1, one_in) == 1 ? Between(1, worst) : 0);
        const std::string path = Path(id, field);
        const std::string bytes =
            BytesOf(RowsOf(id, field, flaw)).substr(0, flaw == Flaw::kCut ? 7 : 8);
        storage_->Put(path,
                      flaw == Flaw::kFlipped ? BytesOf(RowsOf(id, field, Flaw::kNone)) : bytes);
        later.emplace_back([=, this] {
          flaw == Flaw::kMissing ? storage_->Remove(path) : storage_->Put(path, bytes);
        });
        if (flaw == Flaw::kUnreadable) storage_->Plan(path, {.error = EIO}, 1000);
        if (flaw != Flaw::kNone || Between(0, 9) > 0) continue;
        // Passing faults must change nothing.
        Between(0, 1) == 0
            ? storage_->Poison(path, std::string(8, '\xff'))
            : storage_->Plan(path, {.error = Pick({ESTALE, 0}), .end_early = true}, Between(1, 3));
      }
    }
    Write("table.csv", table);
    std::string yaml = source == 2 ? Index() : "";
    if (source == 1) yaml = "samples: table.csv\n";
    for (const auto& damage : later) damage();
    yaml += "fields:\n";
    for (const char* name : {"p", "q"}) {
      yaml += fmt::format(
          "  {0}: {{path: '{0}/{{n}}.bin', format: raw, dtype: float32, columns: 1, check: "
          "{{range: [0, 99]}}, collate: {1}}}\n",
          name, Pick({"concat", "pad", "list"}));
    }
    if (Between(0, 3) == 0)
      yaml += "  photo: {path: photo.jpg, transform: [{random_resized_crop: 8}]}\n";
    Spec spec = Parse(yaml);
    spec.policy = world.policy;
    spec.listing = ListingRule::kFound;
    // Their rows are unrelated, however many they have.
    for (Field& field : spec.fields) field.role = Role::kNone;
    spec.io = {.backoff = 0, .concurrency = Pick({1, 3, 64})};
    spec.prefetch = {Between(1, 5), Pick<std::uint64_t>({1, 1 << 20})};
    return spec;
  }

  static std::vector<float> ValuesOf(const Batch& batch, const Field& field, std::size_t i) {
    if (field.collate == Collate::kList) return Values<float>(batch.list(field.name)[i]);
    const auto all = Values<float>(batch[field.name]);
    const bool pad = field.collate == Collate::kPad;
    const auto sizes = Values<std::int64_t>(batch[field.name + (pad ? "_lengths" : "_offsets")]);
    const auto begin =
        all.begin() +
        (pad ? static_cast<std::int64_t>(i) * batch[field.name].shape()[1] : sizes[i]);
    return {begin, begin + (pad ? sizes[i] : sizes[i + 1] - sizes[i])};
  }

  Trace Observe(const Spec& spec, const LoaderOptions& options, std::optional<State>& state,
                int batches) {
    Loader loader = Make(spec, options);
    if (state) loader.Restore(State::FromJson(state->ToJson()));
    Trace trace;
    const auto take_records = [&] {
      for (const Record& record : std::exchange(records_, {})) {
        ++seen_[std::string(Name(record.event))];
        if (record.action)
          trace.lines.push_back(RecordLine(record.epoch, record.position.value(), record.attempt,
                                           record.id, record.event, record.fault.reason,
                                           *record.action));
      }
    };
    try {
      while (batches > 0 && loader.Save().epoch < kEpochs) {
        const auto batch = loader.Next();
        take_records();
        if (!batch) continue;
        std::string line = fmt::format("batch {} {}: ", batch->epoch, batch->step);
        for (std::size_t i = 0; i < batch->ids.size(); ++i)
          line += SampleLine(
              batch->ids[i], batch->replaced[i], batch->padding[i],
              {ValuesOf(*batch, spec.fields[0], i), ValuesOf(*batch, spec.fields[1], i)});
        trace.lines.push_back(line);
        if (spec.fields.size() > 2) pixels_ += (*batch)["photo"].text();
        --batches;
      }
    } catch (const PolicyError&) {
      take_records();
      trace.lines.emplace_back("stopped");
      ++seen_["stopped"];
    }
    seen_["cached"] += loader.stats().cache_hits > 0 ? 1 : 0;
    state = loader.Save();
    return {trace.lines, state->epoch, state->position};
  }

  // The same spec with a decoded cache, which may be too small, or with seek tables, or both.
  Spec WithShortcuts(Spec spec) {
    const int kind = Between(0, 2);
    std::filesystem::remove_all(folder_ + "/cache");
    if (kind != 0)
      spec.cache = {folder_ + "/cache", Pick<std::uint64_t>({3000, 1 << 20}), CacheStore::kDecoded};
    if (kind == 1 || spec.manifest.empty()) return spec;
    const Manifest manifest = Manifest::Read(spec.manifest);
    manifest.Write(spec.manifest += "-with-tables");
    SeekFileWriter tables(SeekPathOf(spec.manifest));
    tables.Add(Hash(photo_), MakeSeekTable(FileOf(photo_).bytes(), 400));
    EXPECT_GT(tables.Commit(manifest), 0);
    seen_["sought"] += spec.fields.size() > 2 ? 1 : 0;
    return spec;
  }

  // Runs for a few batches, and then resumes from rank 0's state with another size of everything.
  void Compare(int seed) {
    random_ = Random(seed);
    World world;
    const Spec spec = Build(world);
    const Spec faster = WithShortcuts(spec);
    LoaderOptions options{
        .shuffle = Between(0, 3) > 0, .seed = random_.Next(), .drop_last = Between(0, 3) == 0};
    std::optional<State> from;
    for (const int batches : {Between(1, 8), 1000}) {
      options.batch_size = Between(1, 5);
      options.world_size = Between(1, 3);
      std::optional<State> state;
      for (options.rank = options.world_size - 1; options.rank >= 0; --options.rank) {
        options.threads = Between(1, 4);
        const Trace expected = Predict(world, options, from.value_or(State{}), batches, kEpochs);
        std::vector<std::string> pixels;
        for (const Spec* each : {&faster, &spec}) {
          const Trace observed = Observe(*each, options, state = from, batches);
          ASSERT_EQ(fmt::format("{}", fmt::join(observed.lines, "\n")),
                    fmt::format("{}", fmt::join(expected.lines, "\n")));
          ASSERT_EQ(std::pair(observed.epoch, observed.position),
                    std::pair(expected.epoch, expected.position));
          pixels.push_back(std::exchange(pixels_, ""));
        }
        ASSERT_TRUE(pixels[0] == pixels[1]);
      }
      from = state;
    }
  }

  const std::string photo_ = EncodeJpeg(Picture(56, 136, 3));
  std::string pixels_;
  Random random_{0};
  std::map<std::string, int> seen_;
};

int FromEnvironment(const char* name, int fallback) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoi(text) : fallback;
}

TEST_F(ModelTest, PipelineAgreesWithTheModel) {
  const int first = FromEnvironment("SURELOAD_MODEL_FIRST", 0);
  const int count = FromEnvironment("SURELOAD_MODEL_SEEDS", 200);
  for (int seed = first; seed < first + count; ++seed) {
    SCOPED_TRACE(fmt::format("again with SURELOAD_MODEL_FIRST={} SURELOAD_MODEL_SEEDS=1", seed));
    ASSERT_NO_THROW(Compare(seed));
    if (HasFailure()) return;
  }
  for (const char* outcome : {"rejected", "recovered", "repaired", "kept", "stopped", "cached"})
    EXPECT_GE(seen_[outcome], count / 20) << outcome;
  EXPECT_GE(seen_["sought"], count / 50);
  EXPECT_THAT(messages_, ::testing::Not(HasSubstr(".seek")));
}

}  // namespace

}  // namespace sureload
