#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "codecs/formats/las_columns.h"
#include "codecs/libraries/readers.h"
#include "codecs/registry.h"
#include "codecs/wrong_file.h"

namespace sureload {
namespace {

// In LASzip's record, which lists the parts of a point.
constexpr std::uint64_t kFirstLazItem = 34;
constexpr std::uint64_t kLazItem = 6;

struct LasHeader {
  std::uint64_t start = 0;
  bool compressed = false;
  LasRecords records;
};

bool IsLas(Bytes start) { return ByteView{start}.Holds(0, "LASF") && ByteView{start}.U8(24) == 1; }

// The place and size of what a variable-length record holds. The size is 0 if there is none.
std::pair<std::uint64_t, std::uint64_t> FindLasRecord(Probe& file, std::string_view owner,
                                                      std::uint64_t id) {
  constexpr std::uint64_t kRecordHeader = 54;
  const std::uint64_t points = file.Number(96, 4);
  for (std::uint64_t at = file.Number(94, 2); at + kRecordHeader < points && file.whole();) {
    const std::uint64_t size = file.Number(at + 20, 2);
    if (file.Holds(at + 2, owner) && file.Number(at + 18, 2) == id)
      return {at + kRecordHeader, std::min(size, points - at - kRecordHeader)};
    at += kRecordHeader + size;
  }
  return {};
}

// LASzip puts a table of its chunks after the points, and the table's place before them.
std::optional<std::uint64_t> FindChunkTable(Probe& file, std::uint64_t points) {
  constexpr std::uint64_t kFirstChunkedCompressor = 2;
  const auto [settings, size] = FindLasRecord(file, "laszip encoded", 22204);
  if (size == 0 || file.Number(settings, 2) < kFirstChunkedCompressor) return std::nullopt;
  std::uint64_t table = file.Number(points, 8);
  // A writer that cannot seek appends the place instead.
  if (table == ~std::uint64_t{0}) {
    table = file.Number(file.size() - 8, 8);
    if (table < points || table > file.size()) file.Lacks("its table of chunks");
  }
  // The writer never came back to fill it in, and readers do without.
  if (table <= points || !file.whole()) return std::nullopt;
  const std::uint64_t chunks = file.Number(table + 4, 4);
  file.Require(table, chunks > 0 ? 9 : 8);
  // LASzip takes memory for that many, and crashes if there is none.
  if (chunks > table - points) file.Damaged("it counts more chunks than it has room for");
  return table;
}

LasHeader WalkLas(Probe& file) {
  constexpr std::uint64_t kExtendedHeader = 60;
  constexpr std::uint64_t kCompressed = 0xc0;
  const std::uint64_t format = file.Number(104, 1);
  LasHeader header{file.Number(96, 4), (format & kCompressed) != 0};
  std::uint64_t count = file.Number(107, 4);
  if (!file.Require(0, header.start)) return header;
  if (file.Number(25, 1) >= 4 && file.Number(94, 2) >= 375) {
    if (count == 0) count = file.Number(247, 8);
    std::uint64_t at = file.Number(235, 8);
    for (auto left = file.Number(243, 4); left > 0 && file.Require(at, kExtendedHeader); --left) {
      at = SaturatedSum(at + kExtendedHeader, file.Number(at + 20, 8));
      file.Require(at, 0);
    }
  }
  header.records = {static_cast<int>(format & ~kCompressed), static_cast<std::int64_t>(count),
                    static_cast<std::int64_t>(file.Number(105, 2))};
  if (!header.compressed) {
    file.Require(header.start, SaturatedProduct(count, header.records.size));
  } else if (count > 0) {
    header.records.end = FindChunkTable(file, header.start);
  }
  return header;
}

bool ProbeLas(Probe& file, bool named) {
  if (!file.Holds(0, "LASF") || !(named || file.Matches(IsLas))) return false;
  WalkLas(file);
  return true;
}

// LAZ has no checksum, but damage throws all later points of a chunk far off. Bounds that a writer
// left a little stale must pass.
bool LeavesBounds(const PointCloud& cloud, ByteView header) {
  const ByteView records{cloud.data.bytes()};
  const std::uint64_t stride = header.U16(105);
  for (int axis = 0; axis < 3; ++axis) {
    const double scale = header.F64(131 + 8 * axis);
    const double shift = header.F64(155 + 8 * axis);
    const double high = header.F64(179 + 16 * axis);
    const double low = header.F64(187 + 16 * axis);
    if (!(high > low)) continue;
    const double slack = high - low + 2 * scale;
    for (std::int64_t point = 0; point < cloud.points; ++point) {
      const double value =
          static_cast<std::int32_t>(records.U32(point * stride + 4UL * axis)) * scale + shift;
      if (value < low - slack || value > high + slack) return true;
    }
  }
  return false;
}

// LASzip crashes on more items than their record holds, on an item that the compressor has no
// coder for, and unless the point itself comes first and extra bytes come last.
bool HasSoundItems(Probe& probe) {
  constexpr std::uint64_t kLayeredCompressor = 3;
  constexpr std::uint64_t kFirstLayeredItem = 10;
  constexpr std::uint64_t kPointItem = 6;
  constexpr std::uint64_t kLayeredExtraItem = 14;
  const auto [settings, size] = FindLasRecord(probe, "laszip encoded", 22204);
  if (size < kFirstLazItem) return false;
  const std::uint64_t first = settings + kFirstLazItem;
  const std::uint64_t end = first + kLazItem * probe.Number(first - 2, 2);
  if (end > settings + size) return false;
  const std::uint64_t compressor = probe.Number(settings, 2);
  for (std::uint64_t at = first; at < end && compressor != 0; at += kLazItem) {
    const bool layered = probe.Number(at, 2) >= kFirstLayeredItem;
    const bool point = probe.Number(at, 2) == (layered ? kFirstLayeredItem : kPointItem);
    const bool extra = probe.Number(at, 2) == (layered ? kLayeredExtraItem : 0);
    if (probe.Number(at + 4, 2) == 0 || layered != (compressor == kLayeredCompressor) ||
        point != (at == first) || (extra && at + kLazItem < end))
      return false;
  }
  return true;
}

// lazrs, which laspy writes with, calls the only coding of wave packets version 2. LASzip knows it
// as version 1.
Array InTermsOfLaszip(const Array& file, Probe& probe) {
  constexpr std::uint64_t kWavePacket = 9;
  const auto [settings, size] = FindLasRecord(probe, "laszip encoded", 22204);
  for (std::uint64_t at = settings + kFirstLazItem; at + kLazItem <= settings + size;
       at += kLazItem) {
    if (probe.Number(at, 2) != kWavePacket || probe.Number(at + 4, 2) != 2) continue;
    const Array copy(DType::kBytes, file.shape());
    std::ranges::copy(file.bytes(), copy.bytes().begin());
    copy.bytes()[at + 4] = std::byte{1};
    return copy;
  }
  return file;
}

Result<PointCloud> ReadLas(const Array& file, const Limits& limits) {
  Probe probe(file.bytes());
  const auto [start, compressed, records] = WalkLas(probe);
  const auto [extra, extra_size] = FindLasRecord(probe, "LASF_Spec", 4);
  const std::string_view name = compressed ? "LAZ" : "LAS";
  if (auto fault = probe.Verdict(name)) return *fault;
  if (records.format > kLastLasFormat)
    return Fault{Reason::kUnsupported,
                 fmt::format("{} has the unknown point format {}", name, records.format)};
  const ByteView header{file.bytes()};
  const auto columns =
      LasColumns(header, records.format, {file.bytes().subspan(extra, extra_size)});
  if (!columns || start < 227)
    return Fault{Reason::kCorrupt,
                 fmt::format("{} is damaged: its header does not describe its points", name)};
  PointCloud cloud{
      file.View(DType::kBytes, {static_cast<std::int64_t>(file.size() - start)}, start),
      records.count, *columns};
  const bool more_records = header.U8(25) >= 4 && header.U32(243) > 0;
  if (records.count == 0 && !more_records && std::cmp_greater(cloud.data.size(), 64 + records.size))
    cloud.doubt =
        Doubt(fmt::format("{} holds points but counts none, as when its writer was stopped", name));
  if (!compressed || records.count == 0) return cloud;
  if (auto fault = CheckDecodedSize(DType::kBytes, {records.count, records.size}, limits))
    return *fault;
  if (!HasSoundItems(probe))
    return Fault{Reason::kCorrupt, "LAZ is damaged: its header does not describe its compression"};
  const Result<Array> inflated = InflateLaz(InTermsOfLaszip(file, probe).bytes(), records);
  if (!inflated.ok()) cloud.doubt = inflated.fault();
  if (cloud.doubt && !cloud.doubt->remains) return *cloud.doubt;
  cloud.data = cloud.doubt ? *cloud.doubt->remains : inflated.value();
  if (LeavesBounds(cloud, header))
    cloud.doubt = Doubt("LAZ has points far outside the bounds in its header, as damage leaves");
  return cloud;
}

Decoded DecodeLas(FileBytes& file, const DecodeRequest& request) {
  return PickColumns("LAS", ReadLas(file.Whole(), request.limits), request);
}

}  // namespace

constexpr FileCodec kLasCodec = {
    .name = "LAS",
    .matches = IsLas,
    .endings = "las laz",
    .options = "key",
    .loose = true,
    .decode = DecodeLas,
    .probe = ProbeLas,
};

}  // namespace sureload
