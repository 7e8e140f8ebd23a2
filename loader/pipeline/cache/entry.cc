#include "loader/pipeline/cache/entry.h"

#include <algorithm>
#include <bit>

#include "values/elements.h"
#include "values/record_bytes.h"

namespace sureload {
namespace {

// Each has a checksum of its own.
constexpr std::size_t kBandSize = 16 << 10;
// The head of any array that `limits.decoded_bytes` allows by default is far smaller.
constexpr std::size_t kLargestHead = 64 << 20;
constexpr std::size_t kFirstRead = 2048;

void WriteLayout(RecordWriter& record, DType dtype, const Shape& shape) {
  record.Number(static_cast<std::uint8_t>(dtype), 1).Number(shape.size(), 4);
  for (const std::int64_t size : shape) record.Number(size);
}

Layout ReadLayout(RecordReader& record) {
  Layout layout{static_cast<DType>(record.Number(1))};
  layout.shape.resize(record.Number(4));
  for (std::int64_t& size : layout.shape) size = static_cast<std::int64_t>(record.Number());
  return layout;
}

// Only those that each sample is judged by. A file whose orientation is in doubt is never kept.
std::string TraitsText(const Traits& traits) {
  RecordWriter record;
  record.Number(traits.picture ? 1 : 0, 1).Number(traits.affine ? 1 : 0, 1).Number(traits.rate);
  if (traits.affine) {
    for (const double value : *traits.affine) record.Number(std::bit_cast<std::uint64_t>(value));
  }
  return record.bytes();
}

Traits ReadTraits(std::string_view text) {
  RecordReader record(text);
  Traits traits{.picture = record.Number(1) == 1};
  if (record.Number(1) == 1) traits.affine.emplace();
  traits.rate = static_cast<std::int64_t>(record.Number());
  if (traits.affine) {
    for (double& value : *traits.affine) value = std::bit_cast<double>(record.Number());
  }
  return traits;
}

Fault ReadFault(RecordReader& record) {
  Fault fault{static_cast<Reason>(record.Number(1))};
  for (std::string* text : {&fault.message, &fault.expected, &fault.found}) *text = record.Text();
  if (const std::uint64_t row = record.Number(); row > 0) fault.row = row - 1;
  return fault;
}

}  // namespace

std::string HeadOf(const CacheEntry& entry, std::uint64_t salt) {
  RecordWriter record;
  WriteLayout(record, entry.decoded.dtype, entry.decoded.shape);
  WriteLayout(record, entry.array.dtype(), entry.array.shape());
  record.Number(entry.steps, 4).Number(entry.checked ? 1 : 0, 1);
  record.Number(static_cast<std::uint8_t>(entry.scrutiny), 1).Text(TraitsText(entry.traits));
  record.Number(entry.reads, 4).Text(entry.bypass).Number(entry.fault ? 1 : 0, 1);
  if (const std::optional<Fault>& fault = entry.fault) {
    record.Number(static_cast<std::uint8_t>(fault->reason), 1).Text(fault->message);
    record.Text(fault->expected).Text(fault->found).Number(fault->row.value_or(-1) + 1);
  }
  RecordWriter checksums;
  const std::string_view bytes = entry.array.text();
  for (std::size_t at = 0; at < bytes.size(); at += kBandSize)
    checksums.Number(Hash(bytes.substr(at, kBandSize)));
  return RecordWriter().Text(Sealed(record.Text(checksums.bytes()).bytes(), salt)).bytes();
}

std::optional<CacheEntry> ReadEntry(const EntryBytes& read, std::uint64_t salt,
                                    const RowChoice& choose) {
  std::string start(kFirstRead, '\0');
  start.resize(read(0, start));
  const std::size_t head_size = 4 + RecordReader(start).Number(4);
  if (head_size > kLargestHead) return std::nullopt;
  // A small entry has come whole by now.
  const auto fill = [&](std::uint64_t offset, std::span<char> out) {
    if (offset + out.size() > start.size()) return read(offset, out) == out.size();
    return start.copy(out.data(), out.size(), offset) == out.size();
  };
  std::string head(head_size - 4, '\0');
  if (!fill(4, head) || !Unseal(head, salt)) return std::nullopt;

  RecordReader record(head);
  CacheEntry entry{ReadLayout(record)};
  const Layout stored = ReadLayout(record);
  entry.steps = record.Number(4);
  entry.checked = record.Number(1) == 1;
  entry.scrutiny = static_cast<Scrutiny>(record.Number(1));
  entry.traits = ReadTraits(record.Text());
  entry.reads = static_cast<int>(record.Number(4));
  entry.bypass = record.Text();
  if (record.Number(1) == 1) entry.fault = ReadFault(record);
  const std::string_view checksums = record.Text();

  const std::uint64_t size = ByteSize(stored.dtype, stored.shape).value();
  Shape shape = stored.shape;
  std::uint64_t from = 0;
  if (const Region rows = choose(entry, shape); rows.height > 0) {
    entry.partial = {stored.shape, {rows.top, 0, rows.height, shape[1]}};
    from = size / shape[0] * rows.top;
    shape[0] = rows.height;
  }
  const std::uint64_t until = from + ByteSize(stored.dtype, shape).value();
  const std::uint64_t first = from / kBandSize * kBandSize;
  const std::uint64_t end = std::min((until + kBandSize - 1) / kBandSize * kBandSize, size);
  const Array bands(DType::kBytes, {static_cast<std::int64_t>(end - first)});
  if (!fill(head_size + first, {reinterpret_cast<char*>(bands.bytes().data()), bands.size()}))
    return std::nullopt;
  RecordReader expected(checksums.substr(first / kBandSize * 8));
  for (std::size_t at = 0; at < bands.size(); at += kBandSize) {
    if (Hash(bands.text().substr(at, kBandSize)) != expected.Number()) return std::nullopt;
  }
  entry.array = bands.View(stored.dtype, std::move(shape), from - first);
  return entry;
}

}  // namespace sureload
