#include <fmt/core.h>

#include <filesystem>

#include "codecs/decode.h"
#include "codecs/formats/jpeg.h"
#include "loader/io/seek_file.h"
#include "loader/syntax/text_file.h"
#include "tests/cpp/harness.h"
#include "values/random.h"

namespace sureload {
namespace {

// The pixels of a random region that `key` picks, at a random reduction.
Result<std::string> RandomPart(const Array& file, std::string_view table, std::uint64_t key) {
  Random random(key);
  Region wanted;
  const auto color = static_cast<Color>(random.Below(4));
  const auto part = DecodeJpegPart(file.bytes(), {color}, [&](const Shape& shape) {
    const int reduction = random.Below(2) == 0 ? 1 : 1 << random.Below(4);
    const std::int64_t rows = (shape[0] + reduction - 1) / reduction;
    const std::int64_t columns = (shape[1] + reduction - 1) / reduction;
    wanted = {random.Below(rows), random.Below(columns)};
    wanted.height = 1 + random.Below(rows - wanted.top);
    wanted.width = 1 + random.Below(columns - wanted.left);
    return PartRequest{.reduction = reduction,
                       .region = random.Below(8) == 0 ? Region{} : wanted,
                       .seek_table = table};
  });
  if (!part.ok()) return part.fault();
  return std::string(part.value().pixels.text());
}

void ExpectSeekingChangesNothing(const Array& file, const std::string& table, int parts) {
  for (int i = 0; i < parts; ++i) {
    const std::uint64_t key = Hash(file.bytes()) + i;
    const auto sought = RandomPart(file, table, key);
    ASSERT_TRUE(sought.ok()) << sought.fault().message;
    ASSERT_TRUE(sought.value() == RandomPart(file, "", key).value()) << "part " << i;
  }
}

TEST(SeekTest, GivesLibjpegsPixelsForAnySamplingRestartsAndRegion) {
  Random random(3);
  for (int round = 0; round < 300; ++round) {
    SCOPED_TRACE(round);
    const auto up_to = [&](int most) { return 1 + static_cast<int>(random.Below(most)); };
    JpegStyle style{false, up_to(2), up_to(2), up_to(100), round % 2 * up_to(20), round % 3 == 0};
    if (round % 11 == 0) style.across = 4;
    const Array picture = Picture(up_to(120), up_to(160), round % 5 == 0 ? 1 : 3);
    const Array file = FileOf(EncodeJpeg(picture, style));
    const std::size_t room = 122 + random.Below(600);
    const std::string table = MakeSeekTable(file.bytes(), room);
    ASSERT_FALSE(table.empty());
    ASSERT_LE(table.size(), room);
    ASSERT_NO_FATAL_FAILURE(ExpectSeekingChangesNothing(file, table, 12));
  }
}

TEST(SeekTest, ACropEqualsThatPartOfTheWholeForEverySamplingAndReduction) {
  const Array picture = Picture(200, 520, 3);
  for (int sampling = 0; sampling < 16; ++sampling) {
    const JpegStyle style{.across = 1 + sampling / 4, .down = 1 + sampling % 4};
    // A unit holds at most ten blocks.
    if (style.across * style.down > 8) continue;
    const Array file = FileOf(EncodeJpeg(picture, style));
    const std::string table = MakeSeekTable(file.bytes(), 4000);
    for (int round = 0; round < 8; ++round) {
      const int reduction = 1 << (round / 2);
      SCOPED_TRACE(fmt::format("{}x{} at 1/{}", style.across, style.down, reduction));
      const auto decode = [&](Region region, std::string_view marks) {
        const auto part = DecodeJpegPart(file.bytes(), {}, [&](const Shape&) {
          return PartRequest{.reduction = reduction, .region = region, .seek_table = marks};
        });
        EXPECT_TRUE(part.ok()) << part.fault().message;
        return part.value();
      };
      const Region wanted{72 / reduction, 168 / reduction, 80 / reduction, 240 / reduction};
      const auto row = [&](const ImagePart& part, std::int64_t y) {
        const std::int64_t first =
            (wanted.top + y - part.region.top) * part.region.width + wanted.left - part.region.left;
        return part.pixels.text().substr(3 * first, 3 * wanted.width);
      };
      const ImagePart whole = decode({}, "");
      const ImagePart crop = decode(wanted, round % 2 == 0 ? "" : std::string_view(table));
      for (std::int64_t y = 0; y < wanted.height; ++y)
        ASSERT_TRUE(row(crop, y) == row(whole, y)) << y;
    }
  }
}

TEST(SeekTest, GivesLibjpegsPixelsForRealFiles) {
  const char* real = std::getenv("SURELOAD_REAL_DATA");
  if (real == nullptr) GTEST_SKIP() << "SURELOAD_REAL_DATA names no folder of real files";
  int taken = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(real)) {
    if (!entry.is_regular_file()) continue;
    SCOPED_TRACE(entry.path());
    const Array file = FileOf(ReadWholeFile(entry.path(), "image"));
    if (!CanSeek(file.bytes()) || !DecodeJpeg(file.bytes(), {}).ok()) continue;
    const std::string table = MakeSeekTable(file.bytes(), RoomForSeekTable(file.size()));
    taken += table.empty() ? 0 : 1;
    ExpectSeekingChangesNothing(file, table, 4);
  }
  EXPECT_GT(taken, 190);
}

TEST(SeekTest, UnusualFilesGetNoTable) {
  const Array picture = Picture(64, 64, 3);
  const std::string plain = EncodeJpeg(picture);
  const auto table = [](const std::string& file, std::size_t room = 1000) {
    return MakeSeekTable(FileOf(file).bytes(), room);
  };
  EXPECT_NE(table(plain), "");
  EXPECT_EQ(table(plain, 33), "");
  EXPECT_EQ(table(EncodeJpeg(picture, true)), "");
  EXPECT_EQ(table(plain.substr(0, plain.size() - 40)), "");
  EXPECT_EQ(table(plain.substr(0, plain.size() - 2) + "stray\xff\xd9"), "");
  EXPECT_EQ(table(EncodePng(picture)), "");
}

TEST(SeekTest, AnotherFilesTableIsAFault) {
  const Array file = FileOf(EncodeJpeg(Picture(64, 64, 3)));
  const std::string other = MakeSeekTable(FileOf(EncodeJpeg(Picture(90, 64, 3))).bytes(), 1000);
  EXPECT_FALSE(RandomPart(file, other, 0).ok());
  EXPECT_FALSE(RandomPart(FileOf(EncodeJpeg(Picture(90, 64, 3), true)), other, 0).ok());
}

using SeekFileTest = LoaderFixture;

TEST_F(SeekFileTest, FindsEveryTableEvenWherePagesSpill) {
  const std::string path = folder_ + "/tables";
  // The last hundred all belong in the last page.
  const auto hash = [](std::uint64_t i) { return i < 2000 ? Mix(i) : ~(i - 2000); };
  SeekFileWriter writer(path);
  for (int i = 0; i < 2100; ++i) writer.Add(hash(i), std::to_string(i));
  writer.Commit({});
  const SeekFile file(path);
  for (int i = 0; i < 2200; ++i) ASSERT_EQ(file.Find(hash(i)), i < 2100 ? std::to_string(i) : "");
  EXPECT_EQ(file.TakeWarning(), "");
}

TEST_F(SeekFileTest, AnyFlippedBitThatMattersIsNoticed) {
  SeekFileWriter writer(folder_ + "/tables");
  writer.Add(7, "table");
  writer.Commit({});
  const std::string whole = ReadWholeFile(folder_ + "/tables", "tables");
  for (std::size_t at = whole.find('\n') + 1; at < whole.size(); ++at) {
    std::string flipped = whole;
    flipped[at] ^= 4;
    const SeekFile file(Write("flipped", flipped));
    ASSERT_EQ(file.Find(7), "") << at;
    ASSERT_THAT(file.TakeWarning(), HasSubstr("damaged")) << at;
    ASSERT_EQ(file.TakeWarning(), "");
  }
}

TEST_F(SeekFileTest, TheGoldenFileStillFitsItsPhoto) {
  const Array photo = FileOf(ReadWholeFile(SURELOAD_GOLDEN "/seek_photo.jpg", "image"));
  const std::string table = SeekFile(SURELOAD_GOLDEN "/v1.seek").Find(Hash(photo.bytes()));
  ASSERT_NE(table, "");
  ExpectSeekingChangesNothing(photo, table, 40);
}

}  // namespace
}  // namespace sureload
