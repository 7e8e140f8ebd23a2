#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

struct XXH3_state_s;

namespace sureload {

/// XXH3, 64 bits, with the widest vectors that this CPU has.
std::uint64_t Hash(std::span<const std::byte> bytes);
inline std::uint64_t Hash(std::string_view text) { return Hash(std::as_bytes(std::span(text))); }

/// The same hash over bytes that come in pieces.
class Hasher {
 public:
  Hasher();
  void Add(std::span<const std::byte> bytes);
  void Add(std::string_view text) { Add(std::as_bytes(std::span(text))); }
  [[nodiscard]] std::uint64_t digest() const;

 private:
  std::shared_ptr<XXH3_state_s> state_;
};

/// 16 lower-case digits.
std::string Hex(std::uint64_t hash);

}  // namespace sureload
