#include "loader/storage/aws_signature.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <sodium/crypto_auth_hmacsha256.h>

#include <algorithm>
#include <array>

#include "loader/log/json_line.h"

namespace sureload {
namespace {

const unsigned char* Unsigned(const std::string& text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

std::string Sha256(const std::string& text) {
  std::array<unsigned char, crypto_hash_sha256_BYTES> digest{};
  crypto_hash_sha256(digest.data(), Unsigned(text), text.size());
  return {digest.begin(), digest.end()};
}

std::string Hmac(const std::string& key, const std::string& text) {
  crypto_auth_hmacsha256_state state;
  crypto_auth_hmacsha256_init(&state, Unsigned(key), key.size());
  crypto_auth_hmacsha256_update(&state, Unsigned(text), text.size());
  std::array<unsigned char, crypto_auth_hmacsha256_BYTES> digest{};
  crypto_auth_hmacsha256_final(&state, digest.data());
  return {digest.begin(), digest.end()};
}

std::string Digits(const std::string& bytes) {
  std::string digits;
  for (const unsigned char byte : bytes) digits += fmt::format("{:02x}", byte);
  return digits;
}

}  // namespace

std::vector<std::string> SignForS3(const std::string& url, const AwsSettings& settings,
                                   bool requester_pays, bool head) {
  const std::size_t host = url.find("://") + 3;
  const std::size_t path = url.find('/', host);
  const std::size_t query = std::min(url.find('?'), url.size());
  std::string time = Timestamp().substr(0, 19) + "Z";
  std::erase_if(time, [](char c) { return c == '-' || c == ':'; });
  const std::string body = Digits(Sha256(""));
  std::vector<std::string> headers = {"host:" + url.substr(host, path - host),
                                      "x-amz-content-sha256:" + body, "x-amz-date:" + time};
  if (requester_pays) headers.emplace_back("x-amz-request-payer:requester");
  if (!settings.token.empty()) headers.push_back("x-amz-security-token:" + settings.token);
  std::string names;
  for (const std::string& header : headers)
    names += (names.empty() ? "" : ";") + header.substr(0, header.find(':'));
  const std::string request = fmt::format(
      "{}\n{}\n{}\n{}\n\n{}\n{}", head ? "HEAD" : "GET", url.substr(path, query - path),
      url.substr(std::min(query + 1, url.size())), fmt::join(headers, "\n"), names, body);
  const std::array<std::string, 4> parts = {time.substr(0, 8), settings.region, "s3",
                                            "aws4_request"};
  const std::string scope = fmt::format("{}", fmt::join(parts, "/"));
  std::string key = "AWS4" + settings.secret;
  for (const std::string& part : parts) key = Hmac(key, part);
  const std::string signature =
      Hmac(key, fmt::format("AWS4-HMAC-SHA256\n{}\n{}\n{}", time, scope, Digits(Sha256(request))));
  headers.push_back(fmt::format(
      "Authorization: AWS4-HMAC-SHA256 Credential={}/{}, SignedHeaders={}, Signature={}",
      settings.key, scope, names, Digits(signature)));
  return headers;
}

}  // namespace sureload
