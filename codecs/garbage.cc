#include "codecs/garbage.h"

#include <algorithm>
#include <bitset>
#include <cstdint>
#include <cstring>
#include <span>

// Random bits give floats of every magnitude: about a third are over 10^12, and as many under
// 10^-12. Measurements do not have both side by side, each with exponents that all differ.

namespace sureload {
namespace {

template <typename Bits, int kMantissa>
class RandomBytesFinder {
 public:
  explicit RandomBytesFinder(std::span<const std::byte> bytes)
      : bytes_(bytes), count_(bytes.size() / sizeof(Bits)) {}

  [[nodiscard]] std::optional<std::size_t> Run() const {
    std::optional<std::size_t> first_odd;
    std::size_t with_huge = 0;
    for (std::size_t start = 0; start < count_; start += kWindow) {
      const std::size_t end = std::min(start + kWindow, count_);
      const std::size_t huge = FirstHuge(start, end);
      if (huge == end) continue;
      ++with_huge;
      if (HasRandomRun(start, end)) return first_odd.value_or(huge);
      if (!first_odd && IsScattered(huge, std::min(huge + kWindow, count_))) first_odd = huge;
    }
    // A column of other bits, such as half of a double, runs through the whole file.
    return 2 * with_huge * kWindow < count_ ? first_odd : std::nullopt;
  }

 private:
  static constexpr std::size_t kWindow = 32;
  static constexpr int kExponents = 1 << (8 * sizeof(Bits) - 1 - kMantissa);
  static constexpr int kFar = 40;

  [[nodiscard]] Bits At(std::size_t index) const {
    Bits bits = 0;
    std::memcpy(&bits, bytes_.data() + index * sizeof bits, sizeof bits);
    return bits;
  }
  static int Exponent(Bits bits) { return static_cast<int>(bits >> kMantissa) & (kExponents - 1); }
  // A packed colour has one of the two exponents at either end, as do 0, NaN and Inf.
  static bool IsHuge(Bits bits) {
    return Exponent(bits) >= kExponents / 2 + kFar && Exponent(bits) < kExponents - 2;
  }
  static bool IsTiny(Bits bits) {
    return Exponent(bits) < kExponents / 2 - kFar && Exponent(bits) >= 2;
  }

  [[nodiscard]] std::size_t FirstHuge(std::size_t start, std::size_t end) const {
    // With no branch, so that the compiler vectorises the usual case.
    unsigned any = 0;
    for (std::size_t i = start; i < end; ++i) any |= IsHuge(At(i)) ? 1 : 0;
    if (any == 0) return end;
    while (!IsHuge(At(start))) ++start;
    return start;
  }

  // Whether several magnitudes of either kind lie close together, with both signs among the huge.
  [[nodiscard]] bool IsScattered(std::size_t start, std::size_t end) const {
    std::bitset<kExponents> huge;
    std::bitset<kExponents> tiny;
    std::bitset<2> signs;
    for (std::size_t i = start; i < end; ++i) {
      if (IsTiny(At(i))) tiny.set(Exponent(At(i)));
      if (!IsHuge(At(i))) continue;
      huge.set(Exponent(At(i)));
      signs.set(At(i) >> (8 * sizeof(Bits) - 1));
    }
    return huge.count() >= 4 && tiny.count() >= 3 && signs.all();
  }

  // Whether more such values stand in a row than any record has columns of other bits.
  [[nodiscard]] bool HasRandomRun(std::size_t start, std::size_t end) const {
    constexpr std::size_t kLeastRun = 9;
    for (std::size_t i = start; i <= end; ++i) {
      if (i < end && (IsHuge(At(i)) || IsTiny(At(i)))) continue;
      if (i - start >= kLeastRun && IsScattered(start, i)) return true;
      start = i + 1;
    }
    return false;
  }

  std::span<const std::byte> bytes_;
  std::size_t count_;
};

}  // namespace

std::optional<std::size_t> FindRandomBytes(const Array& values) {
  if (values.dtype() == DType::kFloat32)
    return RandomBytesFinder<std::uint32_t, 23>(values.bytes()).Run();
  if (values.dtype() == DType::kFloat64)
    return RandomBytesFinder<std::uint64_t, 52>(values.bytes()).Run();
  return std::nullopt;
}

}  // namespace sureload
