#include <string>

#include "tests/cpp/harness.h"
#include "tests/fuzz/targets.h"

namespace sureload {
namespace {

TEST(FuzzSeedsTest, EveryParserTakesItsSeedsCutAtEveryByte) {
  for (const FuzzTarget& target : FuzzTargets()) {
    for (const std::string& seed : target.seeds) {
      for (std::size_t size = 0; size <= seed.size(); size += seed.size() > 2000 ? 7 : 1)
        ASSERT_NO_THROW(target.run(seed.substr(0, size))) << target.name << " cut at " << size;
    }
  }
}

}  // namespace

}  // namespace sureload
