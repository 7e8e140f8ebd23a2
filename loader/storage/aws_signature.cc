#include "loader/storage/aws_signature.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

#include "loader/log/json_line.h"

namespace sureload {
namespace {

using Words = std::array<std::uint32_t, 64>;

// SHA-256's constants are the fractions of the square or cube roots of the first primes.
Words RootsOfPrimes(bool cube) {
  Words words{};
  for (unsigned number = 2, found = 0; found < words.size(); ++number) {
    unsigned divisor = 2;
    while (number % divisor != 0) ++divisor;
    if (divisor < number) continue;
    const double root = cube ? std::cbrt(number) : std::sqrt(number);
    words.at(found++) = static_cast<std::uint32_t>((root - std::floor(root)) * 0x1p32);
  }
  return words;
}

std::string Sha256(std::string text) {
  static const Words start = RootsOfPrimes(false);
  static const Words rounds = RootsOfPrimes(true);
  const std::uint64_t bits = 8 * text.size();
  text += '\x80';
  text.append((120 - text.size() % 64) % 64, '\0');
  for (int shift = 56; shift >= 0; shift -= 8) text += static_cast<char>(bits >> shift);
  std::array<std::uint32_t, 8> state{};
  std::copy_n(start.begin(), state.size(), state.begin());
  for (std::size_t block = 0; block < text.size(); block += 64) {
    Words w{};
    for (std::size_t i = 0; i < 64; ++i)
      w[i / 4] = (w[i / 4] << 8) | static_cast<unsigned char>(text[block + i]);
    for (std::size_t i = 16; i < 64; ++i) {
      w[i] = w[i - 16] + w[i - 7] +
             (std::rotr(w[i - 15], 7) ^ std::rotr(w[i - 15], 18) ^ (w[i - 15] >> 3)) +
             (std::rotr(w[i - 2], 17) ^ std::rotr(w[i - 2], 19) ^ (w[i - 2] >> 10));
    }
    auto v = state;
    for (std::size_t i = 0; i < 64; ++i) {
      const auto [a, b, c, d, e, f, g, h] = v;
      const std::uint32_t one = h + (std::rotr(e, 6) ^ std::rotr(e, 11) ^ std::rotr(e, 25)) +
                                ((e & f) ^ (~e & g)) + rounds[i] + w[i];
      const std::uint32_t two =
          (std::rotr(a, 2) ^ std::rotr(a, 13) ^ std::rotr(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
      v = {one + two, a, b, c, d + one, e, f, g};
    }
    for (std::size_t i = 0; i < state.size(); ++i) state[i] += v[i];
  }
  std::string digest;
  for (const std::uint32_t word : state) {
    for (int shift = 24; shift >= 0; shift -= 8) digest += static_cast<char>(word >> shift);
  }
  return digest;
}

std::string Hmac(std::string key, const std::string& text) {
  if (key.size() > 64) key = Sha256(key);
  key.resize(64);
  const auto masked = [&](char mask) {
    std::string result = key;
    for (char& c : result) c = static_cast<char>(c ^ mask);
    return result;
  };
  return Sha256(masked(0x5c) + Sha256(masked(0x36) + text));
}

std::string Digits(const std::string& bytes) {
  std::string digits;
  for (const unsigned char byte : bytes) digits += fmt::format("{:02x}", byte);
  return digits;
}

}  // namespace

std::vector<std::string> SignForS3(std::string_view method, const std::string& url,
                                   const AwsSettings& settings) {
  const std::size_t host = url.find("://") + 3;
  const std::size_t path = url.find('/', host);
  const std::size_t query = std::min(url.find('?'), url.size());
  std::string time = Timestamp().substr(0, 19) + "Z";
  std::erase_if(time, [](char c) { return c == '-' || c == ':'; });
  const std::string body = Digits(Sha256(""));
  std::vector<std::string> headers = {"host:" + url.substr(host, path - host),
                                      "x-amz-content-sha256:" + body, "x-amz-date:" + time};
  if (!settings.token.empty()) headers.push_back("x-amz-security-token:" + settings.token);
  std::string names;
  for (const std::string& header : headers)
    names += (names.empty() ? "" : ";") + header.substr(0, header.find(':'));
  const std::string request = fmt::format(
      "{}\n{}\n{}\n{}\n\n{}\n{}", method, url.substr(path, query - path),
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
