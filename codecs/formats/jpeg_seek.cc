#include "codecs/formats/jpeg_seek.h"

#include <endian.h>

#include <algorithm>
#include <cstring>
#include <optional>

namespace sureload {
namespace {

constexpr std::int64_t kRowsAtOnce = 4;
// Closer marks would save less than they cost to read.
constexpr std::int64_t kLeastStride = 4;
constexpr CodeBook kEndOfRun;

// The decoder's state before one unit.
struct Mark {
  static constexpr std::size_t kSize = 8;
  static constexpr int kDcBits = 12;
  static constexpr int kLeastDc = -(1 << (kDcBits - 1));

  // Counted in the file's bytes, stuffed ones included.
  std::uint64_t bit = 0;
  std::array<int, 3> dc{};

  static Mark At(std::string_view marks, std::size_t index) {
    std::uint64_t word = 0;
    std::memcpy(&word, marks.data() + index * kSize, kSize);
    Mark mark{le64toh(word)};
    for (int c = 2; c >= 0; --c, mark.bit >>= kDcBits)
      mark.dc[c] = static_cast<int>(mark.bit % (1 << kDcBits)) + kLeastDc;
    return mark;
  }

  // Returns false if it does not fit.
  bool AppendTo(std::string& table) const {
    if (bit >> (64 - 3 * kDcBits) != 0) return false;
    std::uint64_t word = bit;
    for (const int value : dc) {
      if (value < kLeastDc || value >= -kLeastDc) return false;
      word = word << kDcBits | static_cast<std::uint64_t>(value - kLeastDc);
    }
    word = htole64(word);
    table.append(reinterpret_cast<const char*>(&word), kSize);
    return true;
  }
};

std::int64_t MarksInRow(const JpegScan& scan, std::int64_t stride) {
  return (scan.columns + stride - 1) / stride;
}

// Copies `data` from `at` on without its stuffed zeros, up to a marker or the end, and leaves `at`
// there. Returns the count.
std::size_t Unstuff(Bytes data, std::size_t& at, std::uint8_t* out) {
  std::size_t count = 0;
  while (at < data.size()) {
    const void* found = std::memchr(&data[at], 0xff, data.size() - at);
    const std::size_t plain =
        found == nullptr ? data.size() - at : static_cast<const std::byte*>(found) - &data[at];
    std::memcpy(out + count, &data[at], plain);
    count += plain;
    at += plain;
    if (at + 1 >= data.size() || data[at + 1] != std::byte{0}) break;
    out[count++] = 0xff;
    at += 2;
  }
  return count;
}

bool IsRestart(Bytes data, std::size_t at) {
  return at + 1 < data.size() && (data[at + 1] & std::byte{0xf8}) == std::byte{0xd0};
}

// The units from `unit` to the next restart, but at most `most`.
std::int64_t UnitsInRun(const JpegScan& scan, std::int64_t unit, std::int64_t most) {
  const std::int64_t interval = scan.restart_interval;
  return interval == 0 ? most : std::min(most, interval - unit % interval);
}

// Returns the end of what it wrote.
const CodeBook** ListBooks(const JpegScan& scan, std::int64_t units, const CodeBook** books) {
  for (std::int64_t unit = 0; unit < units; ++unit) {
    for (const JpegScan::Block& block : scan.unit) {
      *books++ = &scan.books[block.dc];
      *books++ = &scan.books[block.ac];
    }
  }
  return std::fill_n(books, 2, &kEndOfRun);
}

// Goes through a whole scan, one unit after the other.
class ScanWalk {
 public:
  explicit ScanWalk(const JpegScan& scan)
      : scan_(scan),
        stream_(scan.data.size() + (scan.unit.size() + 1) * kMostBytesPerBlock),
        books_(2 * scan.unit.size() + 2),
        blocks_(64 * scan.unit.size()) {
    ListBooks(scan, 1, books_.data());
    size_ = Unstuff(scan.data, end_, stream_.data());
  }

  // These two return false if the scan is odd.
  bool Restart() {
    if (!at_marker() || !IsRestart(scan_.data, end_)) return false;
    stuffed_ = end_ += 2;
    size_ = Unstuff(scan_.data, end_, stream_.data());
    counted_ = bit_ = 0;
    dc_ = {};
    return true;
  }
  bool PassUnit() {
    CodeRun run{bit_};
    DecodeRuns({&run, 1}, stream_.data(), books_.data(), blocks_.data());
    for (std::size_t i = 0; i < scan_.unit.size(); ++i)
      dc_[scan_.unit[i].component] += blocks_[64 * i];
    bit_ = run.bit;
    return run.coefficient == blocks_.size() && bit_ <= 8 * size_;
  }

  [[nodiscard]] bool at_marker() const { return (bit_ + 7) / 8 == size_; }

  Mark Here() {
    stuffed_ += std::count(&stream_[counted_], &stream_[bit_ / 8], 0xff);
    counted_ = bit_ / 8;
    return {8 * stuffed_ + bit_, dc_};
  }

 private:
  const JpegScan& scan_;
  // The data from one marker to the next, which is at `end_` in the file.
  std::vector<std::uint8_t> stream_;
  std::size_t size_ = 0;
  std::size_t end_ = 0;
  std::uint64_t bit_ = 0;
  // How much further on in the file the stream's byte `counted_` is.
  std::size_t stuffed_ = 0;
  std::size_t counted_ = 0;
  std::vector<const CodeBook*> books_;
  std::vector<std::int16_t> blocks_;
  std::array<int, 3> dc_{};
};

}  // namespace

std::string MakeSeekTable(const JpegScan& scan, std::size_t room) {
  const auto in_row =
      static_cast<std::int64_t>((std::max<std::size_t>(room, 2) - 2) / Mark::kSize) / scan.rows;
  if (in_row == 0) return {};
  const std::int64_t stride = std::max((scan.columns + in_row - 1) / in_row, kLeastStride);
  std::string table = {static_cast<char>(stride % 256), static_cast<char>(stride / 256)};
  ScanWalk walk(scan);
  for (std::int64_t unit = 0; unit < scan.rows * scan.columns; ++unit) {
    const bool restarts =
        scan.restart_interval > 0 && unit > 0 && unit % scan.restart_interval == 0;
    if (restarts && !walk.Restart()) return {};
    if (unit % scan.columns % stride == 0 && !walk.Here().AppendTo(table)) return {};
    if (!walk.PassUnit()) return {};
  }
  return walk.at_marker() ? table : "";
}

std::string MakeTrialJpeg() {
  using namespace std::string_literals;
  // By its codes, each block is one byte: 0, its DC, 0, one AC, and 10.
  std::string file = "\xff\xd8\xff\xdb\0\x43\0"s + std::string(64, '\x10') +
                     "\xff\xc0\0\x0b\x08\0\x10\0\x80\1\1\x11\0"s + "\xff\xc4\0\x14\0\1"s +
                     std::string(15, '\0') + "\2" + "\xff\xc4\0\x15\x10\1\1"s +
                     std::string(14, '\0') + "\2\0"s + "\xff\xda\0\x08\1\1\0\0\x3f\0"s;
  for (int block = 0; block < 32; ++block)
    file += static_cast<char>(block % 4 << 5 | block % 3 << 2 | 2);
  file += "\xff\xd9";
  return file;
}

SeekingDecoder::SeekingDecoder(JpegScan scan, std::string_view table, const Window& window)
    : scan_(std::move(scan)), window_(window) {
  failed_ = table.size() < 2;
  if (failed_) return;
  stride_ = static_cast<std::uint8_t>(table[0]) + 256 * static_cast<std::uint8_t>(table[1]);
  marks_ = table.substr(2);
  failed_ = stride_ == 0 || marks_.size() != scan_.rows * MarksInRow(scan_, stride_) * Mark::kSize;
  if (failed_) return;
  first_column_ = window_.left / stride_ * stride_;
  // Next may not throw, so all memory is taken here.
  const std::int64_t units = window_.right - first_column_;
  const std::int64_t runs =
      kRowsAtOnce * (scan_.restart_interval == 0 ? 1 : units / scan_.restart_interval + 2);
  const std::int64_t blocks = kRowsAtOnce * units * std::ssize(scan_.unit) + runs;
  blocks_ = Array(DType::kInt16, {64 * blocks});
  coefficients_ = blocks_.values<std::int16_t>().data();
  books_.resize(2 * blocks);
  runs_.reserve(runs);
  ends_.reserve(runs);
  const auto slack = (units * scan_.unit.size() + 1) * kMostBytesPerBlock;
  stream_ = Array(DType::kUint8,
                  {static_cast<std::int64_t>(scan_.data.size() + slack) + 2 * kRowsAtOnce});
}

void SeekingDecoder::AddRow(std::int64_t row) {
  const std::int64_t first = row * MarksInRow(scan_, stride_);
  const std::uint64_t bit = Mark::At(marks_, first + first_column_ / stride_).bit;
  const std::size_t after = first + (window_.right + stride_ - 1) / stride_;
  // The byte of the next mark may hold the row's last bits, and be a stuffed one.
  const std::size_t end =
      after * Mark::kSize < marks_.size() ? Mark::At(marks_, after).bit / 8 + 2 : scan_.data.size();
  const Bytes data = scan_.data.first(std::min(end, scan_.data.size()));
  std::size_t at = bit / 8;
  failed_ |=
      at >= data.size() || stream_size_ + data.size() - at > scan_.data.size() + 2 * kRowsAtOnce;
  for (std::int64_t column = first_column_; column < window_.right && !failed_;) {
    const std::int64_t units =
        UnitsInRun(scan_, row * scan_.columns + column, window_.right - column);
    runs_.push_back(
        {8 * stream_size_ + (column == first_column_ ? bit % 8 : 0), 64 * block_count_});
    stream_size_ += Unstuff(data, at, stream_.values<std::uint8_t>().data() + stream_size_);
    block_count_ = (ListBooks(scan_, units, &books_[2 * block_count_]) - books_.data()) / 2;
    ends_.push_back({8 * stream_size_, 64 * (block_count_ - 1)});
    column += units;
    failed_ |= column < window_.right && !IsRestart(data, at);
    at += 2;
  }
}

void SeekingDecoder::DecodeRows() {
  runs_.clear();
  ends_.clear();
  stream_size_ = block_count_ = block_ = 0;
  decoded_until_ = std::min(row_ + kRowsAtOnce, window_.bottom);
  for (std::int64_t row = row_; row < decoded_until_; ++row) AddRow(row);
  if (failed_) return;
  std::memset(coefficients_, 0, 128 * block_count_);
  DecodeRuns(runs_, stream_.values<std::uint8_t>().data(), books_.data(), coefficients_);
  failed_ = !std::ranges::equal(runs_, ends_, [](const CodeRun& at, const CodeRun& end) {
    return at.bit <= end.bit && at.coefficient == end.coefficient;
  });
}

void SeekingDecoder::Deliver(std::int16_t* const* blocks) {
  if (column_ == first_column_)
    dc_ = Mark::At(marks_, row_ * MarksInRow(scan_, stride_) + column_ / stride_).dc;
  const std::int16_t* from = coefficients_ + 64 * block_;
  for (const JpegScan::Block& block : scan_.unit) {
    const int dc = dc_[block.component] += from[0];
    if (blocks != nullptr && column_ >= window_.left) {
      std::memcpy(*blocks, from, 128);
      **blocks++ = static_cast<std::int16_t>(dc);
    }
    from += 64;
  }
  block_ += scan_.unit.size();
  if (books_[2 * block_] != &kEndOfRun) return;
  ++block_;
  dc_ = {};
}

void SeekingDecoder::Next(std::int16_t* const* blocks) noexcept {
  if (row_ >= window_.top && row_ < window_.bottom && column_ >= first_column_ &&
      column_ < window_.right && !failed_) {
    if (row_ >= decoded_until_) DecodeRows();
    if (!failed_) Deliver(blocks);
  }
  if (++column_ < scan_.columns) return;
  column_ = 0;
  ++row_;
}

}  // namespace sureload
