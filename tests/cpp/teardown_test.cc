// Work that is under way when its loader seeks or ends, or its process forks.

#include <sys/wait.h>
#include <unistd.h>

#include <future>
#include <thread>

#include "loader/pipeline/engine.h"
#include "loader/pipeline/evaluate.h"
#include "os/optional_library.h"
#include "tests/cpp/harness.h"

namespace sureload {
namespace {

using namespace std::chrono_literals;

class TeardownTest : public LoaderFixture {};

TEST_F(TeardownTest, SeekDropsTheReadsThatHaveNotBegun) {
  PutPoints(50);
  storage_->Plan("000.bin", {.hang = true});
  const auto dataset = std::make_shared<Dataset>(
      Parse(std::string(kPoints) + "io: {concurrency: 1}"), DatasetOptions{storage_});
  Engine engine(dataset, {.batch_size = 50, .log = ""}, {.last_epoch = 1});
  ASSERT_FALSE(engine.Poll(0s).batch);
  storage_->AwaitOpens(1);
  engine.Seek(1);
  storage_->ReleaseHungReads();
  ASSERT_EQ(engine.Poll(60s).batch.value().epoch, 1);
  EXPECT_EQ(storage_->fired(), 1);
  EXPECT_EQ(storage_->opens(), 1 + 50);
}

TEST_F(TeardownTest, CallbacksMayLoadUntilTheLoaderHasEnded) {
  PutPoints(1);
  const Dataset dataset(Parse(kPoints), {storage_});
  const auto wanted = std::make_shared<int>();
  for (int round = 0; round < 50; ++round) {
    std::atomic<int> loads = 0;
    SampleLoader::Done again;
    SampleLoader loader(dataset, 2);
    const auto load = [&dataset, &loader, &wanted, &again] {
      loader.Load({PrepareSample(dataset, {0, 0}), false, wanted, again});
    };
    again = [&loads, load](Sample& sample, const std::exception_ptr& error) {
      EXPECT_TRUE(sample.passed() && !error);
      ++loads;
      loads.notify_one();
      load();
    };
    for (int i = 0; i < 4; ++i) load();
    loads.wait(0);
  }
}

// Its set-up lasts until a fork has happened, unless the fork waits for it.
struct SlowLibrary {
  static inline std::promise<void>* began = nullptr;
  static inline std::promise<void>* forked = nullptr;

  SlowLibrary() {
    began->set_value();
    outlasted_fork = forked->get_future().wait_for(200ms) == std::future_status::ready;
  }

  bool outlasted_fork;
};

TEST(OptionalLibraryTest, ForkDuringItsSetUpLeavesItUsableInTheChild) {
  std::promise<void> began;
  std::promise<void> forked;
  SlowLibrary::began = &began;
  SlowLibrary::forked = &forked;
  // If it had ended by the fork, the child's thread sanitizer would take it for a leak.
  std::promise<void> may_end;
  const std::jthread first([told = may_end.get_future()] {
    OptionalLibrary<SlowLibrary>();
    told.wait();
  });
  began.get_future().wait();
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    _exit(OptionalLibrary<SlowLibrary>().outlasted_fork ? 1 : 0);
  }
  forked.set_value();
  may_end.set_value();
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(OptionalLibraryTest, OneThatIsAbsentNamesItsPackage) {
  EXPECT_THAT(Thrown<OutageError>([] { SharedLibrary({"libabsent.so.1"}, "x needs it", "libx1"); }),
              HasSubstr("x needs it; on Debian, run: sudo apt-get install libx1 (libabsent.so.1"));
  EXPECT_THAT(Thrown<OutageError>([] { SharedLibrary({"libm.so.6"}, "", "").Find<void()>("nil"); }),
              HasSubstr("lacks nil"));
}

}  // namespace
}  // namespace sureload
