#pragma once

#include <array>
#include <cstdint>
#include <span>

// The Huffman codes of a sequential JPEG. Each code's place depends on the one before, which leaves
// most of a CPU idle, so several runs of a scan are decoded side by side.

namespace sureload {

/// One of a file's Huffman tables, laid out for decoding.
class CodeBook {
 public:
  /// A code together with the bits of the value that follows it.
  struct Code {
    /// Minus the number of bits that both take; 0 if the first bits do not settle that.
    std::int8_t shift = 0;
    /// The zeros before the value.
    std::uint8_t zeros = 0;
    /// Added to those bits, it gives the value.
    std::int16_t bias = 0;
  };
  static constexpr int kQuickBits = 10;

  /// A book of no codes, which ends a run.
  CodeBook() = default;
  /// `counts[n]` codes have n + 1 bits. The table must be one that libjpeg has accepted.
  CodeBook(std::span<const std::uint8_t, 16> counts, std::span<const std::uint8_t, 256> symbols,
           bool for_dc);

  /// Both take the stream's next bits, the first one highest.
  [[nodiscard]] const Code& Quick(std::uint64_t bits) const {
    return quick_[bits >> (64 - kQuickBits)];
  }
  /// Its `shift` is 0 only if there is no such code.
  [[nodiscard]] Code Search(std::uint64_t bits) const;

 private:
  [[nodiscard]] Code Describe(int code, int length, bool positive) const;

  std::array<Code, 1 << kQuickBits> quick_{};
  // By length: the first code that is too high, and what turns a code into its symbol's index.
  std::array<std::int32_t, 17> ends_{};
  std::array<std::int32_t, 17> offsets_{};
  std::array<std::uint8_t, 256> symbols_{};
  bool for_dc_ = false;
};

/// A place in a stream that has no markers and no stuffed bytes, and in the blocks that it fills.
struct CodeRun {
  std::uint64_t bit = 0;
  /// 64 times the block, plus the place in zigzag order.
  std::uint64_t coefficient = 0;
};

/// The most bytes of a stream that decoding one block may look at, whatever those bytes are.
inline constexpr std::size_t kMostBytesPerBlock = 256;

/// Moves each run on until it meets a book of no codes, or bits that are no code. `books` holds
/// two for each block: for its DC difference, and for the rest. `blocks` must start as zeros, and
/// gets coefficients in their natural order.
void DecodeRuns(std::span<CodeRun> runs, const std::uint8_t* stream, const CodeBook* const* books,
                std::int16_t* blocks);

}  // namespace sureload
