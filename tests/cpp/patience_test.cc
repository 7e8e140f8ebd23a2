#include "loader/storage/patience.h"

#include <functional>
#include <latch>
#include <thread>

#include "tests/cpp/harness.h"

namespace sureload {
namespace {

// The file "a" fails three times, which spends the patience. Other requests come in between.
class PatienceTest : public testing::Test {
 protected:
  static HttpReply Refused() { throw std::system_error(EIO, std::generic_category(), "refused"); }
  static HttpReply Busy() { return {.status = 503}; }
  static HttpReply Served() { return {.status = 200}; }

  PatienceTest() { Send("first", Served); }

  void Send(const std::string& path, const std::function<HttpReply()>& reply) {
    patience_.Send(path, [&](bool /*again*/) { return reply(); });
  }

  std::string Verdict(HttpReply (*failure)(), const std::function<void()>& after_first_failure) {
    int tries = 0;
    const std::string message = Thrown<OutageError>([&] {
      Send("a", [&] {
        if (++tries == 2) after_first_failure();
        return failure();
      });
    });
    EXPECT_EQ(tries, 3);
    return message;
  }

  static auto BlamesServer() {
    return testing::AllOf(HasSubstr("root seems to be down, since a has failed"),
                          testing::Not(HasSubstr("exclude")));
  }

  Patience patience_{{.retries = 2, .backoff = 0, .patience = 0}, "root"};
};

TEST_F(PatienceTest, AFileIsBlamedIfItAloneFailsWhileOthersAreServed) {
  EXPECT_THAT(Verdict(Busy, [&] { Send("b", Served); }),
              HasSubstr("a has failed for 0 s (io.patience): the server answered 503; if only"));
}

TEST_F(PatienceTest, AnAnswerThatWasOnItsWayIsNoEvidence) {
  std::latch sent(1);
  std::latch failed(1);
  std::thread slow([&] {
    Send("b", [&] {
      sent.count_down();
      failed.wait();
      return Served();
    });
  });
  sent.wait();
  EXPECT_THAT(Verdict(Busy,
                      [&] {
                        failed.count_down();
                        slow.join();
                      }),
              BlamesServer());
}

TEST_F(PatienceTest, NoFileIsBlamedOnceOthersFailToo) {
  const auto goes_down = [&] {
    Send("b", Served);
    EXPECT_THROW(Send("c", Busy), OutageError);
  };
  EXPECT_THAT(Verdict(Busy, goes_down), BlamesServer());
}

TEST_F(PatienceTest, NoFileIsBlamedForARefusedConnection) {
  EXPECT_THAT(Verdict(Refused, [&] { Send("b", Served); }), BlamesServer());
}

TEST_F(PatienceTest, NoFileIsBlamedIfNothingElseWasAskedFor) {
  EXPECT_THAT(Verdict(Busy, [] {}), BlamesServer());
}

}  // namespace
}  // namespace sureload
