#include "codecs/structure.h"

#include "tests/cpp/harness.h"
#include "tests/cpp/structured_files.h"

namespace sureload {
namespace {

Examination Examined(const std::string& bytes, const std::string& name) {
  Probe probe(std::as_bytes(std::span(bytes)));
  return ExamineStructure(probe, name);
}

TEST(StructureTest, WholeFilesPassAndEveryCutFails) {
  for (const auto& [ending, files] : StructuredFiles()) {
    for (const std::string& whole : files) {
      const Examination examination = Examined(whole, "a." + ending);
      EXPECT_TRUE(examination.known) << ending;
      EXPECT_EQ(examination.fault.value_or(Fault{}).message, "") << ending;
      for (std::size_t size = 0; size < whole.size(); ++size)
        EXPECT_TRUE(Examined(whole.substr(0, size), "a." + ending).fault) << ending << " " << size;
    }
  }
}

TEST(StructureTest, RawValuesAndPiecesOfSplitFilesAreNotJudged) {
  const std::string cut = StructuredFiles()["zip"][0].substr(0, 40);
  EXPECT_TRUE(Examined(cut, "blob").fault);
  EXPECT_FALSE(Examined(cut, "sweep.bin").known);
  EXPECT_FALSE(Examined(cut, "data.zip.001").known);
}

TEST(StructureTest, OtherContentUnderAKnownNameIsNoFaultUnlessItIsNoContent) {
  EXPECT_FALSE(Examined("~Version: a well log, not lidar", "well.las").fault);
  EXPECT_THAT(Examined("<html><body>503</body>", "a.h5").fault.value().message, HasSubstr("HTML"));
  EXPECT_THAT(Examined(std::string(99, '\0'), "a.pt").fault.value().message, HasSubstr("zeros"));
}

}  // namespace
}  // namespace sureload
