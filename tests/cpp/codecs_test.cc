#include <cmath>

#include "codecs/compression.h"
#include "codecs/decode.h"
#include "tests/cpp/harness.h"

namespace sureload {
namespace {

Result<Array> Read(const std::string& bytes, const Field& field = {}, const Limits& limits = {},
                   const char* name = "f") {
  return Decode(FileOf(bytes), name, field, limits);
}

std::string Verdict(const Result<Array>& result) {
  return result.ok() ? "ok"
                     : std::string(Name(result.fault().reason)) + ": " + result.fault().message;
}

TEST(CodecsTest, FileCutAtAnyByteFailsOrLosesNothing) {
  const Array picture = Picture(20, 27, 3);
  const std::string npy = Npy("|u1", "(20, 81)", std::string(picture.text()));
  for (const std::string& whole :
       {EncodeJpeg(picture), EncodeJpeg(picture, true), EncodePng(picture), npy, Npz(picture),
        Zstd(npy), Gzip(npy), "P6 27 20 255\n" + std::string(picture.text())}) {
    const Array expected = Read(whole).value();
    for (std::size_t size = 0; size < whole.size(); ++size) {
      const auto result = Read(whole.substr(0, size));
      ASSERT_TRUE(!result.ok() || result.value().text() == expected.text())
          << whole.substr(0, 4) << " cut at " << size;
    }
  }
}

TEST(CodecsTest, WrongFilesAreNamedForWhatTheyAre) {
  const std::string pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:0\n";
  for (const Format format : {Format::kAuto, Format::kJson}) {
    EXPECT_EQ(Verdict(Read("", {.format = format})), "empty: is empty (0 bytes)");
    EXPECT_THAT(Verdict(Read(std::string(64, '\0'), {.format = format})),
                HasSubstr("wrong_format: is all zeros"));
    EXPECT_THAT(Verdict(Read("\n<!DOCTYPE HTML>", {.format = format})),
                HasSubstr("wrong_format: is an HTML page"));
  }
  for (const Format format :
       {Format::kAuto, Format::kJson, Format::kRaw, Format::kText, Format::kBytes}) {
    EXPECT_THAT(Verdict(Read(pointer, {.format = format})),
                HasSubstr("wrong_format: is a Git LFS pointer"));
  }
}

TEST(CodecsTest, LimitsApplyToWhatHeadersClaim) {
  const Array picture = Picture(20, 20, 3);
  for (const std::string& image :
       {EncodeJpeg(picture), EncodePng(picture), "P6 20 20 255\n" + std::string(picture.text())}) {
    EXPECT_EQ(Verdict(Read(image, {}, {.pixels = 400})), "ok");
    EXPECT_THAT(Verdict(Read(image, {}, {.pixels = 399})), HasSubstr("too_large"));
    EXPECT_THAT(Verdict(Read(image, {}, {.decoded_bytes = 1199})), HasSubstr("too_large"));
  }
  EXPECT_THAT(Verdict(Read(Npy("<f8", "(4611686018427387904, 4)", ""))), HasSubstr("too_large"));
  const std::string text(100000, 'x');
  for (const std::string& bomb : {Zstd(text), Gzip(text), Zstd(text.substr(1)) + Zstd("x")}) {
    EXPECT_EQ(Read(bomb, {.format = Format::kText}, {.decoded_bytes = 100000}).value().text(),
              text);
    EXPECT_THAT(Verdict(Read(bomb, {.format = Format::kText}, {.decoded_bytes = 99999})),
                HasSubstr("too_large"));
  }
  EXPECT_THAT(Verdict(Read(std::string(100000, '['), {.format = Format::kJson})),
              HasSubstr("too_large"));
}

TEST(CodecsTest, NpyIsConvertedToNativeOrder) {
  EXPECT_THAT(
      Values<std::int16_t>(
          Read(Npy(">i2", "(2L, 3L)", std::string("\0\1\0\2\0\3\0\4\0\5\1\0", 12), true)).value()),
      ElementsAre(1, 3, 5, 2, 4, 256));
  EXPECT_THAT(Read(Npy("<f4", "(0, 4)", "")).value().shape(), ElementsAre(0, 4));
  EXPECT_THAT(Verdict(Read(Npy("|O", "(1,)", "\x80"))),
              HasSubstr("unsupported: npy holds a pickle"));
  EXPECT_THAT(Verdict(Read(Npy("|u1", "(1,)", "ab"))), HasSubstr("suspect"));
}

TEST(CodecsTest, RawIsUnwrappedOnlyByItsName) {
  const Field raw{.format = Format::kRaw, .dtype = DType::kUint8};
  EXPECT_EQ(Read(Gzip("abc"), raw).value().text(), Gzip("abc"));
  EXPECT_EQ(Read(Gzip("abc") + Gzip("d"), raw, {}, "f.gz").value().text(), "abcd");
  EXPECT_THAT(Verdict(Read("abc", raw, {}, "f.zst")), HasSubstr("wrong_format"));
}

TEST(CodecsTest, RawSaysWhichWidthsWouldFit) {
  Field raw{.format = Format::kRaw, .dtype = DType::kFloat32, .columns = 5};
  EXPECT_THAT(Verdict(Read(std::string(16, '\0'), raw)), HasSubstr("has 2 or 4 columns"));
  EXPECT_EQ(Verdict(Read(std::string(20, '\0'), raw)), "ok");
  EXPECT_THAT(Verdict(Read("", raw)), HasSubstr("empty"));
  raw.allow_empty = true;
  EXPECT_THAT(Read("", raw).value().shape(), ElementsAre(0, 5));
}

TEST(CodecsTest, JsonGivesArraysAndRefusesWhatDoesNotFit) {
  const auto read = [](const std::string& key, std::optional<DType> dtype = {}) {
    return Read(
        R"({"a": [[1, 2], [3, 4.5]], "n": NaN, "s": "NaN", "big": 9007199254740993, "r": [[1], []]})",
        {.format = Format::kJson, .key = key, .dtype = dtype});
  };
  EXPECT_THAT(Values<double>(read("a").value()), ElementsAre(1, 2, 3, 4.5));
  EXPECT_TRUE(std::isnan(Values<float>(read("n", DType::kFloat32).value())[0]));
  EXPECT_EQ(read("s").value().text(), "NaN");
  EXPECT_THAT(Values<std::int64_t>(read("big", DType::kInt64).value()),
              ElementsAre(9007199254740993));
  EXPECT_THAT(Verdict(read("big", DType::kInt32)), HasSubstr("overflow"));
  EXPECT_THAT(Verdict(read("a", DType::kInt32)), HasSubstr("dtype"));
  EXPECT_THAT(Verdict(read("r")), HasSubstr("shape"));
  EXPECT_EQ(Verdict(read("bog")), "missing: JSON has no \"bog\"; did you mean \"big\"?");
  EXPECT_THAT(Verdict(Read("{\"a\": [1,", {.format = Format::kJson})), HasSubstr("truncated"));
}

TEST(CodecsTest, HtmlIsSuspectOnlyWhereTheNamePromisesPlainText) {
  EXPECT_THAT(Verdict(Read("<html>404", {.format = Format::kText}, {}, "a.txt")),
              HasSubstr("suspect: is an HTML page"));
  EXPECT_EQ(Verdict(Read("<html>404", {.format = Format::kText}, {}, "a.html")), "ok");
}

TEST(CodecsTest, OutputBeyondWhatIsTrustedIsWhole) {
  const std::string piece = std::string(1 << 20, 'x') + "y";
  for (const auto& pack : {Zstd, Gzip}) {
    const std::string frame = pack(piece);
    std::string frames;
    for (int i = 0; i < 130; ++i) frames += frame;
    const Array plain = Unwrap(FileOf(frames), {}).value();
    ASSERT_EQ(plain.size(), 130 * piece.size());
    for (int i = 0; i < 130; ++i)
      ASSERT_TRUE(plain.text().substr(i * piece.size(), piece.size()) == piece) << i;
  }
}

TEST(CodecsTest, TextMayBeEmptyButNotBinary) {
  EXPECT_EQ(Verdict(Read("", {.format = Format::kText})), "ok");
  EXPECT_EQ(Read("\xef\xbb\xbf"
                 "caf\xc3\xa9",
                 {.format = Format::kText})
                .value()
                .text(),
            "caf\xc3\xa9");
  EXPECT_THAT(Verdict(Read(std::string("Car 1\0\0\0", 8), {.format = Format::kText})),
              HasSubstr("corrupt"));
}

}  // namespace
}  // namespace sureload
