#include "codecs/formats/jpeg_huffman.h"

#include <endian.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace sureload {
namespace {

// More do not fit x86's registers.
constexpr std::size_t kLanes = 4;

// How far each place in zigzag order is from the same coefficient's place in natural order.
constexpr std::array<std::int8_t, 64> kToNatural = [] {
  std::array<std::int8_t, 64> distances{};
  int place = 0;
  for (int diagonal = 0; diagonal < 15; ++diagonal) {
    for (int step = 0; step <= diagonal; ++step) {
      const int row = diagonal % 2 == 1 ? step : diagonal - step;
      if (row > 7 || diagonal - row > 7) continue;
      distances.at(place) = static_cast<std::int8_t>(8 * row + diagonal - row - place);
      ++place;
    }
  }
  return distances;
}();

struct CodeStream {
  const std::uint8_t* stream;
  const CodeBook* const* books;
  std::int16_t* blocks;

  // At least 57 bits.
  [[nodiscard]] std::uint64_t BitsAt(std::uint64_t bit) const {
    std::uint64_t bits = 0;
    std::memcpy(&bits, stream + bit / 8, sizeof bits);
    return be64toh(bits) << (bit % 8);
  }

  [[nodiscard]] const CodeBook& BookFor(const CodeRun& at) const {
    return *books[at.coefficient / 64 + (at.coefficient + 63) / 64];
  }

  // The end of a block is a zero in its last place, so that no branch depends on the data.
  [[gnu::always_inline]] void Take(const CodeBook::Code& code, std::uint64_t& bits,
                                   CodeRun& at) const {
    const std::int64_t shift{code.shift};
    const std::uint64_t place = std::min(at.coefficient + code.zeros, at.coefficient | 63);
    blocks[place + kToNatural[place % 64]] =
        static_cast<std::int16_t>((bits >> (shift & 63)) + code.bias);
    bits <<= -shift & 63;
    at = {at.bit - shift, place + 1};
  }

  // Takes two codes, unless one is not a quick one.
  [[gnu::always_inline]] bool TakeQuick(CodeRun& at) const {
    std::uint64_t bits = BitsAt(at.bit);
    const CodeBook::Code& first = BookFor(at).Quick(bits);
    if (first.shift == 0) [[unlikely]]
      return false;
    Take(first, bits, at);
    const CodeBook::Code& second = BookFor(at).Quick(bits);
    if (second.shift == 0) [[unlikely]]
      return false;
    Take(second, bits, at);
    return true;
  }

  // Returns false at the run's end.
  bool TakeSlow(CodeRun& at) const {
    std::uint64_t bits = BitsAt(at.bit);
    const CodeBook::Code code = BookFor(at).Search(bits);
    if (code.shift != 0) Take(code, bits, at);
    return code.shift != 0;
  }

  // Returns the lane that met a code which is not quick.
  template <std::size_t... kLane>
  [[gnu::noinline]] std::size_t RunLanes(CodeRun* const* lanes,
                                         std::index_sequence<kLane...>) const {
    const CodeStream scan = *this;
    std::array<CodeRun, sizeof...(kLane)> at = {*lanes[kLane]...};
    std::size_t stuck = 0;
    while (((scan.TakeQuick(at[kLane]) || (stuck = kLane, false)) && ...)) {
    }
    ((*lanes[kLane] = at[kLane]), ...);
    return stuck;
  }

  template <std::size_t kMost>
  std::size_t RunUpTo(CodeRun* const* lanes, std::size_t count) const {
    if constexpr (kMost > 1) {
      if (count < kMost) return RunUpTo<kMost - 1>(lanes, count);
    }
    return RunLanes(lanes, std::make_index_sequence<kMost>());
  }
};

}  // namespace

CodeBook::CodeBook(std::span<const std::uint8_t, 16> counts,
                   std::span<const std::uint8_t, 256> symbols, bool for_dc)
    : for_dc_(for_dc) {
  std::ranges::copy(symbols, symbols_.begin());
  for (int length = 1, code = 0, index = 0; length <= 16; ++length, code *= 2) {
    offsets_[length] = index - code;
    ends_[length] = code + counts[length - 1];
    for (; code < ends_[length]; ++code, ++index) {
      // The bit after the code is the value's sign.
      const int spare = kQuickBits - length - 1;
      for (int sign = 0; sign < 2 && spare >= 0; ++sign)
        std::fill_n(&quick_[(2 * code + sign) << spare], 1 << spare,
                    Describe(code, length, sign == 1));
    }
  }
}

CodeBook::Code CodeBook::Describe(int code, int length, bool positive) const {
  const int symbol = symbols_[code + offsets_[length]];
  const int size = symbol % 16;
  const bool ends_block = !for_dc_ && size == 0 && symbol != 0xf0;
  return {static_cast<std::int8_t>(-length - size),
          static_cast<std::uint8_t>(ends_block ? 63 : symbol / 16),
          static_cast<std::int16_t>((positive ? 0 : 1 - (1 << size)) - (code << size))};
}

CodeBook::Code CodeBook::Search(std::uint64_t bits) const {
  // Counting is faster than a loop whose end cannot be foreseen.
  int length = kQuickBits;
  for (int each = kQuickBits; each <= 16; ++each)
    length += static_cast<int>(bits >> (64 - each)) >= ends_[each] ? 1 : 0;
  if (length > 16) return {};
  return Describe(static_cast<int>(bits >> (64 - length)), length, (bits << length) >> 63 == 1);
}

void DecodeRuns(std::span<CodeRun> runs, const std::uint8_t* stream, const CodeBook* const* books,
                std::int16_t* blocks) {
  const CodeStream scan{stream, books, blocks};
  std::array<CodeRun*, kLanes> lanes{};
  std::size_t count = 0;
  for (std::size_t next = 0; next < runs.size() || count > 0;) {
    while (count < kLanes && next < runs.size()) lanes[count++] = &runs[next++];
    const std::size_t stuck = scan.RunUpTo<kLanes>(lanes.data(), count);
    if (!scan.TakeSlow(*lanes[stuck])) lanes[stuck] = lanes[--count];
  }
}

}  // namespace sureload
