#include "loader/watch/sample_watch.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "tests/cpp/harness.h"
#include "values/hash.h"

namespace sureload {
namespace {

// An indexed file whose second block has been damaged since.
class SampleWatchTest : public LoaderFixture {
 protected:
  SampleWatchTest() {
    std::string text(Watcher::kSmallFile + kBlockSize, 'x');
    const auto bytes = std::as_bytes(std::span(text));
    Manifest manifest;
    manifest.Add("rows", {bytes.size(), Hash(bytes)});
    manifest.Write(folder_ + "/manifest");
    std::string sums;
    AppendBlockSums(bytes, sums);
    BlockFileWriter blocks(folder_ + "/manifest.blocks");
    blocks.AddFile(Hash(bytes), sums);
    blocks.Commit(manifest);
    text[kBlockSize] = 'y';
    file_ = Descriptor::Open(Write("rows", text), O_RDONLY);
    const auto locator = std::make_shared<ManifestLocator>(folder_ + "/manifest", folder_);
    watch_ =
        std::make_shared<SampleWatch>(Watcher::Make({.manifest = locator}), SampleWatch::Options());
  }

  // As a thread of a library's pool would read it. Gives the errno, or 0.
  int ReadBlock(std::int64_t block, const std::function<void()>& meanwhile = [] {}) {
    std::vector<std::byte> out(kBlockSize);
    const iovec piece{out.data(), out.size()};
    const std::int64_t offset = block * std::ssize(out);
    const auto real = [&] {
      meanwhile();
      return pread(file_.get(), out.data(), out.size(), offset);
    };
    const ReadCall call{file_.get(), StatusOf(file_.get()).value(), {&piece, 1}, offset, real};
    return watch_->Read(call, {Kin::kStranger}) < 0 ? errno : 0;
  }

  Descriptor file_;
  std::shared_ptr<SampleWatch> watch_;
};

TEST_F(SampleWatchTest, ReadThatOutlastsTheSampleIsVerified) {
  SampleWatch beside(Watcher::Make({}), {});
  EXPECT_EQ(ReadBlock(1, [&] { EXPECT_THAT(watch_->Finish(true).verdicts, IsEmpty()); }), EIO);
  const SampleWatch::Outcome outcome = beside.Finish(true);
  EXPECT_EQ(outcome.disturbance.value().fault.range.value().offset, kBlockSize);
  EXPECT_TRUE(outcome.crowded);
}

TEST_F(SampleWatchTest, ReadThatComesAfterTheSampleIsVerified) {
  EXPECT_EQ(ReadBlock(0), 0);
  EXPECT_EQ(watch_->Finish(true).reads.verified, 1);
  EXPECT_EQ(ReadBlock(2), 0);
  EXPECT_EQ(ReadBlock(1), EIO);
}

TEST_F(SampleWatchTest, ReadOfAFileThatWasJudgedUnreadIsVerified) {
  const std::string path = folder_ + "/rows";
  const Descriptor opened(watch_->Admit(AT_FDCWD, path.c_str(), O_RDONLY, {}).descriptor);
  EXPECT_EQ(watch_->Finish(true).verdicts.size(), 1);
  EXPECT_EQ(ReadBlock(0), 0);
  EXPECT_EQ(ReadBlock(1), EIO);
}

}  // namespace
}  // namespace sureload
