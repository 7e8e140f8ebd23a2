#include "loader/storage/throttle_backoff.h"

#include <functional>

#include "tests/cpp/harness.h"

namespace sureload {
namespace {

// The file "a" fails three times, which spends the patience. After its first failure, another
// request is answered, as one may be that was on its way when the server ended.
std::string VerdictOnFailingFile(const std::function<bool()>& serves_another) {
  ThrottleBackoff throttle({.retries = 2, .backoff = 0, .patience = 0}, "root");
  int tries = 0;
  const auto send = [&](bool /*again*/) {
    if (++tries == 2) throttle.Send("b", [](bool /*again*/) { return HttpReply{.status = 200}; });
    return HttpReply{.status = 503};
  };
  std::string message = Thrown<OutageError>([&] { throttle.Send("a", send, serves_another); });
  EXPECT_EQ(tries, 3);
  return message;
}

TEST(ThrottleBackoffTest, AFileIsBlamedIfTheServerStillServesAnother) {
  EXPECT_THAT(VerdictOnFailingFile([] { return true; }),
              HasSubstr("a has failed for 0 s (io.patience): the server answered 503; if only"));
}

TEST(ThrottleBackoffTest, AnAnswerFromBeforeTheServerEndedBlamesNoFile) {
  for (const std::string& message :
       {VerdictOnFailingFile([] { return false; }), VerdictOnFailingFile({})}) {
    EXPECT_THAT(message, HasSubstr("root seems to be down, since a has failed"));
    EXPECT_THAT(message, testing::Not(HasSubstr("exclude")));
  }
}

}  // namespace
}  // namespace sureload
