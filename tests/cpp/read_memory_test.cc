#include "loader/io/read_memory.h"

#include <thread>

#include "tests/cpp/harness.h"

namespace sureload {
namespace {

std::uint64_t Key(int number) { return ReadMemory::KeyOf(std::to_string(number), 1, "v"); }

TEST(ReadMemoryTest, ThreadsLoseNoEntryAndTheFirstChecksumStays) {
  constexpr int kEach = 10'000;
  ReadMemory memory(1);
  std::vector<std::jthread> threads;
  for (int first = 0; first < 4 * kEach; first += kEach) {
    threads.emplace_back([&memory, first] {
      for (int i = first; i < first + kEach; ++i) memory.Add(Key(i), {Key(-i), false});
    });
  }
  threads.clear();
  memory.Add(Key(7), {Key(7), true});
  memory.Add(Key(8), {Key(-8), true});
  for (int i = 0; i < 4 * kEach; ++i) {
    ASSERT_TRUE(memory.Find(Key(i)).value().Matches(Key(-i)));
    ASSERT_EQ(memory.Find(Key(i)).value().examined, i == 8);
  }
  EXPECT_FALSE(memory.Find(ReadMemory::KeyOf("7", 1, "another version")));
}

TEST(ReadMemoryTest, AFullMemoryKeepsWhatItHas) {
  ReadMemory memory(1);
  for (int i = 0; i < 100'000; ++i) memory.Add(Key(i), {});
  EXPECT_TRUE(memory.Find(Key(0)));
  EXPECT_FALSE(memory.Find(Key(99'999)));
}

}  // namespace
}  // namespace sureload
