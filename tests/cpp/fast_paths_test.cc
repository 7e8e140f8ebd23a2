#include <filesystem>

#include "codecs/formats/png_fast.h"
#include "loader/syntax/text_file.h"
#include "loader/transforms/resample.h"
#include "os/buffer_pool.h"
#include "tests/cpp/harness.h"
#include "values/random.h"

namespace sureload {
namespace {

// Returns whether the fast path took the file.
bool ExpectSameAsLibpng(const std::string& png, PngExpansion expansion) {
  const Array file = FileOf(png);
  const auto fast = DecodePlainPng(file.bytes(), expansion, {});
  if (!fast) return false;
  const auto plain = DecodeWithLibpng(file.bytes(), expansion, {});
  EXPECT_TRUE(plain.ok() && fast->text() == plain.value().text() &&
              fast->shape() == plain.value().shape());
  return true;
}

TEST(FastPngTest, EqualsLibpngOnOddSizesAndNeverTakesMore) {
  for (int channels = 1; channels <= 4; ++channels) {
    for (const int width : {1, 2, 5, 33, 127}) {
      EXPECT_TRUE(ExpectSameAsLibpng(EncodePng(Picture(19, width, channels)), PngExpansion::kNone));
    }
  }
  const std::string whole = EncodePng(Picture(5, 7, 3));
  for (std::size_t at = 8; at < whole.size(); ++at) {
    std::string flipped = whole;
    flipped[at] ^= 16;
    ExpectSameAsLibpng(flipped, PngExpansion::kNone);
  }
}

TEST(FastPngTest, EqualsLibpngOnPngSuiteAndRealFiles) {
  const char* real = std::getenv("SURELOAD_REAL_DATA");
  if (real == nullptr) GTEST_SKIP() << "SURELOAD_REAL_DATA names no folder of real files";
  int taken = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(real)) {
    if (entry.path().extension() != ".png") continue;
    SCOPED_TRACE(entry.path());
    for (const PngExpansion expansion : {PngExpansion::kNone, PngExpansion::kColors}) {
      taken += ExpectSameAsLibpng(ReadWholeFile(entry.path(), "image"), expansion) ? 1 : 0;
    }
  }
  EXPECT_GT(taken, 150);
}

TEST(FastResampleTest, IsWithinOneLevelOfThePlainOne) {
  Random random(1);
  for (int round = 0; round < 200; ++round) {
    const auto side = [&] { return 1 + random.Below(70); };
    const Region whole{0, 0, side(), side()};
    Motion motion(whole.height, whole.width);
    motion.Resize(side(), side());
    if (round % 2 == 0) motion.FlipColumns();
    if (round % 7 == 0) motion.FlipRows();
    if (round % 4 == 0) motion.Cut({side() - 35, side() - 35, side(), side()});
    const Array image = Picture(static_cast<int>(whole.height), static_cast<int>(whole.width), 3);
    const WarpTaps taps = MakeTaps(motion, static_cast<Interpolation>(round % 3), 1);
    if (taps.shown.height == 0) continue;
    const Array plain = Resample(image, whole, taps, motion, 114);
    const Array fast(DType::kUint8, plain.shape());
    ResampleRgb(image, whole, taps, {}, 114, fast);
    const auto near = [](int a, int b) { return std::abs(a - b) <= 1; };
    ASSERT_TRUE(std::ranges::equal(plain.values<std::uint8_t>(), fast.values<std::uint8_t>(), near))
        << round;
  }
}

using FusedPathTest = LoaderFixture;

TEST_F(FusedPathTest, TakesNoNewBufferInTheSteadyState) {
  storage_->Put("0.jpg", EncodeJpeg(Picture(150, 150, 3)));
  Loader loader = Make(
      "fields: {a: {path: 0.jpg, transform: [{center_crop: 140}, {normalize: imagenet}, "
      "chw]}}\nprefetch: {batches: 1}",
      {.batch_size = 2, .threads = 1});
  const std::size_t before = GetBufferPoolStats().allocations;
  for (int epoch = 0; epoch < 100; ++epoch) Drain(loader);
  EXPECT_LE(GetBufferPoolStats().allocations - before, 8);
}

}  // namespace
}  // namespace sureload
