#include <cstdlib>
#include <thread>
#include <utility>
// <utility> must come first for Boost 1.74.
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/read_until.hpp>
#include <boost/asio/write.hpp>

#include "loader/storage/aws_settings.h"
#include "tests/cpp/harness.h"

namespace sureload {
namespace {

class AwsTest : public LoaderFixture {
 protected:
  AwsTest() {
    for (const char* name : kVariables) unsetenv(name);
    setenv("AWS_CONFIG_FILE", (folder_ + "/config").c_str(), 1);
    setenv("AWS_SHARED_CREDENTIALS_FILE", (folder_ + "/credentials").c_str(), 1);
  }

  std::string UrlOf(const std::string& bucket, const std::string& profile) {
    Write("config", "[default]\nregion = eu-west-1\n" + profile);
    return FindAwsSettings({bucket}).bucket_url;
  }

  static constexpr std::array kVariables = {
      "AWS_ENDPOINT_URL",   "AWS_ENDPOINT_URL_S3", "AWS_PROFILE",      "AWS_REGION",
      "AWS_DEFAULT_REGION", "AWS_DEFAULT_PROFILE", "AWS_ACCESS_KEY_ID"};
};

TEST_F(AwsTest, TheBucketIsInTheHostWhereThatCanWork) {
  const std::string by_host = "s3 =\n  addressing_style = virtual\n";
  EXPECT_EQ(UrlOf("a", ""), "https://a.s3.eu-west-1.amazonaws.com");
  EXPECT_EQ(UrlOf("a.b", ""), "https://s3.eu-west-1.amazonaws.com/a.b");
  EXPECT_EQ(UrlOf("a", "s3 =\n addressing_style = path\n"), "https://s3.eu-west-1.amazonaws.com/a");
  EXPECT_EQ(UrlOf("a", "endpoint_url = https://store.test/\n"), "https://store.test/a");
  EXPECT_EQ(UrlOf("a", by_host + "endpoint_url = https://store.test\n"), "https://a.store.test");
  EXPECT_EQ(UrlOf("a", by_host + "endpoint_url = http://127.0.0.1:9\n"), "http://127.0.0.1:9/a");
  EXPECT_EQ(UrlOf("a", "s3 =\n  endpoint_url = https://store.test\n"), "https://store.test/a");
}

TEST_F(AwsTest, OnlyIndentationNestsAKey) {
  const std::string other = "dynamodb =\n  endpoint_url = https://other.test\n";
  EXPECT_EQ(UrlOf("a", other), "https://a.s3.eu-west-1.amazonaws.com");
  EXPECT_EQ(UrlOf("a", "cli_pager =\nendpoint_url = https://store.test\n"), "https://store.test/a");
  EXPECT_EQ(
      UrlOf("a", "services = mine\n[services mine]\ns3 =\n\tendpoint_url = https://store.test\n" +
                     other),
      "https://store.test/a");
}

TEST_F(AwsTest, EachSpellingThatAwsTakesIsRead) {
  const std::string north = "https://a.s3.eu-north-1.amazonaws.com";
  EXPECT_EQ(UrlOf("a", "[profile default]\nregion = eu-north-1\n"), north);
  EXPECT_EQ(UrlOf("a", "endpoint_url: https://store.test:9\n"), "https://store.test:9/a");
  setenv("AWS_PROFILE", "my dev", 1);
  EXPECT_EQ(UrlOf("a", "[profile   \"my dev\"]\nregion: eu-north-1\n"), north);
}

TEST_F(AwsTest, ProfilesAreReadAsPeopleWriteThem) {
  const std::string name = "Team-" + std::string(80, 'x');
  const std::string token = std::string(5000, 't') + " ;+/==";
  setenv("AWS_PROFILE", name.c_str(), 1);
  Write("credentials", "\xef\xbb\xbf[default]\r\naws_access_key_id = other\r\n[" + name +
                           "]\r\n; aws_access_key_id = old\r\nAWS_Access_Key_ID=key\r\n"
                           "aws_secret_access_key = a#b\r\naws_session_token = " +
                           token);
  Write("config", "  [profile " + name +
                      "]\n  s3 =\n    addressing_style = path\n"
                      "  # region = old\n  region = eu-north-1\n[profile empty]\n");
  const AwsSettings settings = FindAwsSettings({"a"});
  EXPECT_EQ(settings.key, "key");
  EXPECT_EQ(settings.secret, "a#b");
  EXPECT_EQ(settings.token, token);
  EXPECT_EQ(settings.bucket_url, "https://s3.eu-north-1.amazonaws.com/a");

  setenv("AWS_PROFILE", "empty", 1);
  EXPECT_EQ(FindAwsSettings({"a"}).key, "");
  setenv("AWS_PROFILE", "Empty", 1);
  EXPECT_THAT(Thrown<SpecError>([] { FindAwsSettings({"a"}); }), HasSubstr("AWS_PROFILE is Empty"));
}

// Answers each request on loopback with the one object, if it was signed with the key "new".
class KeyedServer {
 public:
  KeyedServer() : thread_([this] { Serve(); }) {}
  KeyedServer(const KeyedServer&) = delete;
  KeyedServer& operator=(const KeyedServer&) = delete;
  ~KeyedServer() {
    shutdown(acceptor_.native_handle(), SHUT_RDWR);
    thread_.join();
  }

  [[nodiscard]] std::string url() const { return "http://127.0.0.1:" + std::to_string(port_); }

 private:
  void Serve() {
    for (boost::system::error_code error;;) {
      boost::asio::ip::tcp::socket socket = acceptor_.accept(error);
      if (error) return;
      std::string request;
      boost::asio::read_until(socket, boost::asio::dynamic_buffer(request), "\r\n\r\n", error);
      std::string reply = "200 OK\r\nConnection: close\r\n\r\n7";
      if (request.find("Credential=new/") == std::string::npos)
        reply = "400 Bad\r\nConnection: close\r\n\r\n<Error><Code>ExpiredToken</Code></Error>";
      boost::asio::write(socket, boost::asio::buffer("HTTP/1.1 " + reply), error);
    }
  }

  boost::asio::io_context context_;
  boost::asio::ip::tcp::acceptor acceptor_{context_, {boost::asio::ip::address_v4::loopback(), 0}};
  std::uint16_t port_ = acceptor_.local_endpoint().port();
  std::thread thread_;
};

TEST_F(AwsTest, TheCallbackGivesNewKeysWhenTheOldAreRefused) {
  const KeyedServer server;
  setenv("AWS_ENDPOINT_URL", server.url().c_str(), 1);
  setenv("no_proxy", "127.0.0.1", 1);
  std::vector<bool> calls;
  const auto keys = [&calls](bool refused) {
    calls.push_back(refused);
    return S3Keys{refused ? "new" : "old", "made-up"};
  };
  Write("table.csv", "n\nx\n");
  Loader loader(
      Spec::FromYaml("root: s3://a\nsamples: table.csv\nfields: {y: {path: '{n}.cls'}}", folder_),
      {.log = "", .s3_keys = keys, .on_message = [](Severity, const std::string&) {}});
  EXPECT_THAT(Values<std::int64_t>(loader.Next().value()["y"]), ElementsAre(7));
  EXPECT_THAT(calls, ElementsAre(false, true));
}

}  // namespace
}  // namespace sureload
