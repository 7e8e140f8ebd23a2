#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "codecs/formats/jpeg_huffman.h"
#include "codecs/options.h"

// Starts decoding in the middle of a JPEG's scan. docs/manifest.md describes the table for that.

namespace sureload {

/// The one scan of a sequential, Huffman-coded JPEG. A unit is what the standard calls an MCU.
struct JpegScan {
  struct Block {
    /// Below 3.
    int component = 0;
    /// Indices into `books`.
    std::size_t dc = 0;
    std::size_t ac = 0;
  };

  /// From the scan's first byte to the end of the file.
  Bytes data;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  /// The units between restart markers; 0 if there are none.
  std::int64_t restart_interval = 0;
  std::vector<Block> unit;
  std::vector<CodeBook> books;
};

/// A table of at most `room` bytes. Empty if that is too little, or the scan is in any way odd.
std::string MakeSeekTable(const JpegScan& scan, std::size_t room);

/// A gray JPEG of 128 x 16 pixels, to try seeking on.
std::string MakeTrialJpeg();

/// Gives the coefficients of a rectangle of units, and decodes few others. No table makes it read
/// out of bounds, but only the scan's own gives the right coefficients.
class SeekingDecoder {
 public:
  /// Units from `top` and `left` up to, and not including, `bottom` and `right`.
  struct Window {
    std::int64_t top = 0;
    std::int64_t left = 0;
    std::int64_t bottom = 0;
    std::int64_t right = 0;
  };

  /// `table` must outlive it.
  SeekingDecoder(JpegScan scan, std::string_view table, const Window& window);

  /// Passes the scan's next unit. If that is in the window, and `blocks` is not null, it writes 64
  /// coefficients to each of those.
  void Next(std::int16_t* const* blocks) noexcept;
  /// The table did not fit the scan, and what was written means nothing.
  [[nodiscard]] bool failed() const { return failed_; }

 private:
  void DecodeRows();
  void AddRow(std::int64_t row);
  void Deliver(std::int16_t* const* blocks);

  JpegScan scan_;
  std::string_view marks_;
  Window window_;
  std::int64_t stride_ = 1;
  // Decoding begins at the last mark before the window.
  std::int64_t first_column_ = 0;
  bool failed_ = false;

  // The rows that are decoded together. A spare block, whose book is empty, ends each run.
  Array stream_;
  Array blocks_;
  std::int16_t* coefficients_ = nullptr;
  std::vector<const CodeBook*> books_;
  std::vector<CodeRun> runs_;
  std::vector<CodeRun> ends_;
  std::size_t stream_size_ = 0;
  std::size_t block_count_ = 0;
  std::int64_t decoded_until_ = 0;

  // The next unit, its first block among those decoded, and the DC values before it.
  std::int64_t row_ = 0;
  std::int64_t column_ = 0;
  std::size_t block_ = 0;
  std::array<int, 3> dc_{};
};

}  // namespace sureload
