#include "tests/cpp/harness.h"

namespace sureload {
namespace {

class SamplesTest : public LoaderFixture {
 protected:
  void PutAll(const std::vector<std::string>& paths) {
    for (const std::string& path : paths) storage_->Put(path, path);
  }
  std::vector<std::string> Names(const std::string& yaml) {
    const Loader loader = Make(yaml);
    std::vector<std::string> names;
    for (int id = 0; id < loader.samples(); ++id) names.push_back(loader.SampleName(id));
    return names;
  }
};

TEST_F(SamplesTest, IdsFollowTheNamesBytewiseAndHiddenFilesAreLeftOut) {
  PutAll({"a/x.t", "a/x-1.t", "a-b/x.t", "a0/x.t", "a/._x.t", ".git/x.t", "__MACOSX/x.t", "a/b/x.t",
          "a/y.T"});
  EXPECT_THAT(Names("fields: {f: {path: '{d}/{n}.t'}}"),
              ElementsAre("a-b/x", "a/x", "a/x-1", "a/y", "a0/x"));
  EXPECT_THAT(Names("fields: {f: {path: 'a/{n**}.t'}}"), ElementsAre("b/x", "x", "x-1", "y"));
  EXPECT_EQ(Load("fields: {f: {path: 'a/{n}.t', format: text}}").at(2).list("f")[0].text(),
            "a/y.T");
}

TEST_F(SamplesTest, MissingPartnerIsARejectionAndSharedFilesMakeNoSamples) {
  PutAll({"r/a/1", "r/a/2", "r/b/2", "r/b/3", "r/calib", "s/calib"});
  EXPECT_EQ(Load(R"(
fields:
  a: {path: '{r}/a/{n}', format: text}
  b: {path: '{r}/b/{n}', format: text}
  c: {path: '{r}/calib', format: text}
policy: skip)")
                .size(),
            1);
  EXPECT_THAT(Events(), ElementsAre("rejected missing r/b/1", "rejected missing r/a/3"));
}

TEST_F(SamplesTest, EmptyDatasetShowsTheNearestFiles) {
  PutAll({"town/rgb/1.png", "README"});
  EXPECT_THAT(Thrown<SpecError>([&] { Make("fields: {f: {path: '{r}/rgb/{n}.jpg'}}"); }),
              HasSubstr("nearest files are\n  town/rgb/1.png"));
}

TEST_F(SamplesTest, ClassesAreTakenBeforeExcludeAndCanBePinned) {
  PutAll({"cat/1", "dog/1", "eel/1"});
  Write("bad.txt", "# names and paths\r\ncat/1\r\nnothing\r\n");
  const std::string fields =
      "exclude: bad.txt\nfields: {f: {path: '{c}/{n}', format: text}, c: {class: '{c}'";
  EXPECT_THAT(Values<std::int64_t>(Load(fields + "}}", {.batch_size = 2}).at(0)["c"]),
              ElementsAre(1, 2));
  EXPECT_THAT(messages_, HasSubstr("no sample or file matches 1 line, such as \"nothing\""));
  Write("classes.txt", "eel\ncat\n");
  EXPECT_THAT(
      Values<std::int64_t>(Load(fields + ", classes: classes.txt}}\npolicy: skip").at(0)["c"]),
      ElementsAre(0));
  EXPECT_THAT(Events(), ElementsAre("rejected values "));
}

TEST_F(SamplesTest, ExcludeTakesPaths) {
  PutPoints(3);
  Write("bad.txt", "000.bin\n/data/002.bin\n");
  EXPECT_THAT(Names(std::string(kPoints) + "exclude: bad.txt"), ElementsAre("001"));
}

TEST_F(SamplesTest, FilesThatTheManifestLacksAreLoadedAndCounted) {
  PutPoints(2);
  const std::string spec = std::string(kPoints) + Index();
  PutPoints(3);
  EXPECT_THAT(Names(spec), ElementsAre("000", "001", "002"));
  EXPECT_THAT(messages_, HasSubstr("lacks 1 file"));
  EXPECT_THAT(Names(spec + "listing: manifest"), ElementsAre("000", "001"));
  EXPECT_THAT(messages_, HasSubstr("listing 2 samples from"));
  Write("t.csv", "n\n002\n000\n");
  Loader loader = Make(spec + "samples: t.csv");
  Drain(loader);
  EXPECT_EQ(loader.stats().unverified, 1);
}

TEST_F(SamplesTest, TablesAsPeopleSaveThemGiveTheSameBatch) {
  PutAll({"d/007", "d/8"});
  std::string utf16 = "\xff\xfe";
  for (const char c : std::string("file\tspeed\r\nd/8\t1.5\r\nd/007\t-2\r\n")) utf16 += {c, '\0'};
  for (const std::string& table : std::vector<std::string>{
           "file,speed\nd/8,1.5\nd/007,-2",
           "\xef\xbb\xbf\"file\",speed\r\n\"d/8\", 1.5\r\n\r\n,\r\nd/007,-2\r\n", utf16,
           "Drives; May\n\n Speed ;x;FILE\n1,5;\"a;\"\"b\n\";d\\8\n-2;;.\\d\\007\n",
           "{\"file\": \"d/8\", \"speed\": 1.5}\n\n{\"speed\": -2, \"file\": \"d/007\"}\n"}) {
    Write("t", table);
    const Batch batch =
        Load("samples: t\nfields: {f: {path: '{file}', format: text}, s: {value: '{speed}'}}",
             {.batch_size = 2})
            .at(0);
    EXPECT_THAT(Values<double>(batch["s"]), ElementsAre(1.5, -2)) << table;
    EXPECT_EQ(batch.list("f")[1].text(), "d/007");
  }
  EXPECT_THAT(records_, IsEmpty());
}

TEST_F(SamplesTest, BadTablesGiveFileLineAndCause) {
  PutAll({"a"});
  for (const auto& [table, message] : std::vector<std::pair<std::string, std::string>>{
           {"fil,x\na,1",
            "t:1: the spec uses {file}, but the header has no such column; did you mean \"fil\"?"},
           {"file,x\na,1\na,1,5", "t:3: this row has 3 cells"},
           {"file,x\n\na", "t:3: this row has 1 cell"},
           {"file\n\"a", "t:2: a quote is never closed"},
           {"file\n", "t:1: the sample table has no rows"},
           {"{\"file\": \"a\"}\n{\"file\"", "t:2: expected one whole JSON object"},
           {"{\"file\": [\"a\"]}", "t:1: \"file\" holds a list"}}) {
    Write("t", table);
    EXPECT_THAT(Thrown<SpecError>([&] { Make("samples: t\nfields: {f: {path: '{file}'}}"); }),
                HasSubstr(message));
  }
}

TEST_F(SamplesTest, OneBadCellIsOneBadSample) {
  Write("t.csv", "name,x\na,1\nb,n/a\nc,\nd,4\n");
  EXPECT_THAT(Values<std::int64_t>(Load("samples: t.csv\nfields: {x: {value: '{x}'}}\npolicy: skip",
                                        {.batch_size = 4})
                                       .at(0)["x"]),
              ElementsAre(1, 4));
  EXPECT_THAT(Events(), ElementsAre("rejected dtype ", "rejected missing "));
  EXPECT_EQ(records_.at(0).name, "b");
  EXPECT_THAT(records_.at(0).fault.message, HasSubstr("t.csv:3"));
}

TEST_F(SamplesTest, ListsOfPathsAndValuesAreJoined) {
  PutPoints(3);
  Write("t.jsonl", R"({"sweeps": ["002", "000"], "boxes": [[1, 2.5]]}
{"sweeps": ["001"], "boxes": []})");
  const Batch batch = Load(R"(
samples: t.jsonl
fields:
  p: {paths: '{sweeps}.bin', join: concat, format: raw, dtype: float32, columns: 2, collate: concat}
  cameras: {paths: [001.bin, 002.bin], format: raw, dtype: float32}
  boxes: {value: '{boxes}', dtype: float32, collate: pad, pad_value: -1})",
                           {.batch_size = 2})
                          .at(0);
  EXPECT_THAT(Values<float>(batch["p"]), ElementsAre(2, 2, 0, 0, 1, 1));
  EXPECT_THAT(Values<std::int64_t>(batch["p_offsets"]), ElementsAre(0, 2, 3));
  EXPECT_THAT(batch["cameras"].shape(), ElementsAre(2, 2, 2));
  EXPECT_THAT(Values<float>(batch["boxes"]), ElementsAre(1, 2.5, -1, -1));
  EXPECT_THAT(Values<std::int64_t>(batch["boxes_lengths"]), ElementsAre(1, 0));
}

TEST_F(SamplesTest, EmptyListsJoinWithTheOthers) {
  storage_->Put("none", "[]");
  storage_->Put("boxes", "[[1, 2]]");
  const auto batches =
      Load("fields: {a: {paths: [none, boxes, none], join: concat, format: json}}");
  EXPECT_THAT(batches.at(0)["a"].shape(), ElementsAre(1, 1, 2));
}

TEST_F(SamplesTest, FieldsThatNameOneFileShareTheRead) {
  // More samples than are prefetched, so that the first is not yet read for the next epoch.
  for (int i = 0; i < 9; ++i)
    storage_->Put(std::to_string(i) + ".json", R"({"a": 1, "b": {"c": [2, 3]}})");
  const Batch batch = Make(
                          "fields: {a: {path: '{n}.json', format: json, key: a}, c: {path: "
                          "'{n}.json', format: json, key: b.c.1}}")
                          .Next()
                          .value();
  EXPECT_THAT(Values<double>(batch["c"]), ElementsAre(3));
  // Once as a voter, and once for its batch.
  EXPECT_EQ(storage_->opens("0.json"), 2);
}

TEST_F(SamplesTest, SpecErrorsGiveFileLineAndRemedy) {
  for (const auto& [text, message] : std::vector<std::pair<std::string, std::string>>{
           {"fields:\n  a:\n    path: x\n    colour: rgb",
            ":4: fields.a.colour: unknown key; did you mean \"color\"?"},
           {"fields: {a: {path: x}}\npolicy:\n  on_bad: replce",
            ":3: policy.on_bad: unknown value \"replce\"; did you mean \"replace\"?"},
           {"fields:\n  a:\n    path: {n}.jpg", "needs quotes"},
           {"fields:\n  a:\n    class: {n}", ":3: fields.a.class: expected text"},
           {"fields:\n  a: {path: x, format: raw}",
            ":2: fields.a.format: raw data needs a numeric `dtype`"},
           {"fields:\n  a: {path: '{n'}", "never closed"},
           {"fields:\n  a: {path: x}\n  a: {path: y}", ":3: fields.a: this key is given twice"},
           {"fields: {a: {path: x, check: {range: [2, 1]}}}", "is empty"},
           {"", ":1: expected a spec"},
           {"fields: {rgb: {path: x}}\npolicy:\n  rules:\n  - {field: rbg, action: skip}",
            ":4: policy.rules[0].field: there is no field"},
           {"fields: {a: {path: x}}\npolicy: {rules: [{reason: missing, action: keep}]}",
            "keep cannot mend"},
           {"fields: {a: {path: x}}\nprefetch: {bytes: lots}",
            ":2: prefetch.bytes: expected a size"},
           {"fields: &a {<<: *a}", "without end"}}) {
    EXPECT_THAT(Thrown<SpecError>([&] { Spec::FromFile(Write("s.yaml", text)); }),
                ::testing::AllOf(HasSubstr("s.yaml:"), HasSubstr(message)));
  }
}

TEST_F(SamplesTest, SpecTakesUnitsAndMergeKeys) {
  const Spec spec = Spec::FromFile(Write("s.yaml",
                                         "root: d\nfields: {a: &a {path: x, color: gray}, b: {<<: "
                                         "*a, path: y}}\nprefetch: {bytes: 1.5KiB}"));
  EXPECT_EQ(spec.root, folder_ + "/d");
  EXPECT_EQ(spec.prefetch.bytes, 1536);
  EXPECT_EQ(std::tuple(spec.fields.at(1).path, spec.fields.at(1).color),
            std::tuple("y", Color::kGray));
}

}  // namespace
}  // namespace sureload
