#include "values/hash.h"

#include <fmt/core.h>
#ifdef SURELOAD_XXH_DISPATCH
#include <xxh_x86dispatch.h>
#else
#include <xxhash.h>
#endif

#include <new>

namespace sureload {
namespace {

// The dispatcher chooses its code on first use and without a lock, so use it before threads exist.
[[gnu::constructor]] void ChooseHashCode() {
  static constexpr char kLongInput[1024] = {};
  [[maybe_unused]] const volatile XXH64_hash_t hash = XXH3_64bits(kLongInput, sizeof kLongInput);
}

}  // namespace

std::uint64_t Hash(std::span<const std::byte> bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

Hasher::Hasher() : state_(XXH3_createState(), XXH3_freeState) {
  if (!state_) throw std::bad_alloc();
  XXH3_64bits_reset(state_.get());
}

void Hasher::Add(std::span<const std::byte> bytes) {
  if (!bytes.empty()) XXH3_64bits_update(state_.get(), bytes.data(), bytes.size());
}

std::uint64_t Hasher::digest() const { return XXH3_64bits_digest(state_.get()); }

std::string Hex(std::uint64_t hash) { return fmt::format("{:016x}", hash); }

}  // namespace sureload
