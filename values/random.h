#pragma once

#include <cstdint>
#include <initializer_list>

// Our own generator and permutation: the standard library's differ between platforms. Golden tests
// pin both, because saved states and logs depend on them.

namespace sureload {

/// Keeps apart the draws that share a seed, an epoch and a position.
enum class Stream : std::uint8_t { kOrder = 1, kSubstitute, kTransform, kLearning };

/// SplitMix64's output function.
constexpr std::uint64_t Mix(std::uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

inline constexpr std::uint64_t kGoldenGamma = 0x9e3779b97f4a7c15;

constexpr std::uint64_t RandomKey(Stream stream, std::uint64_t seed,
                                  std::initializer_list<std::int64_t> parts) {
  std::uint64_t key = Mix(Mix(static_cast<std::uint64_t>(stream)) + seed);
  for (const std::int64_t part : parts) {
    key = Mix(key + kGoldenGamma + Mix(static_cast<std::uint64_t>(part)));
  }
  return key;
}

class Random {
 public:
  explicit Random(std::uint64_t key) : state_(key) {}

  std::uint64_t Next() { return Mix(state_ += kGoldenGamma); }
  /// In [0, count).
  std::int64_t Below(std::int64_t count) {
    return static_cast<std::int64_t>(Next() % static_cast<std::uint64_t>(count));
  }
  /// In [low, high).
  double Uniform(double low = 0, double high = 1) {
    return low + (high - low) * (static_cast<double>(Next() >> 11) * 0x1p-53);
  }

 private:
  std::uint64_t state_;
};

/// Element `index` of the shuffle of [0, size) that `key` chooses. It needs no memory: a Feistel
/// network permutes a power of four, and is applied until the result falls in range.
constexpr std::int64_t Permute(std::uint64_t key, std::int64_t size, std::int64_t index) {
  int half = 4;
  while ((std::int64_t{1} << (2 * half)) < size) ++half;
  const std::uint64_t mask = (std::uint64_t{1} << half) - 1;
  do {
    std::uint64_t left = static_cast<std::uint64_t>(index) >> half;
    std::uint64_t right = static_cast<std::uint64_t>(index) & mask;
    for (std::uint64_t round = 1; round <= 8; ++round) {
      const std::uint64_t mixed = left ^ (Mix(key + round * kGoldenGamma + Mix(right)) & mask);
      left = right;
      right = mixed;
    }
    index = static_cast<std::int64_t>((left << half) | right);
  } while (index >= size);
  return index;
}

}  // namespace sureload
