#include "codecs/registry.h"

namespace sureload {
namespace {

// LASzip puts a table of its chunks after the points, and the table's place before them.
void ProbeChunkTable(Probe& file, std::uint64_t points) {
  constexpr std::uint64_t kRecordHeader = 54;
  constexpr std::uint64_t kLaszipRecord = 22204;
  constexpr std::uint64_t kFirstChunkedCompressor = 2;
  bool chunked = false;
  for (std::uint64_t at = file.Number(94, 2); at + kRecordHeader < points && file.whole();
       at += kRecordHeader + file.Number(at + 20, 2)) {
    if (file.Holds(at + 2, "laszip encoded") && file.Number(at + 18, 2) == kLaszipRecord)
      chunked = file.Number(at + kRecordHeader, 2) >= kFirstChunkedCompressor;
  }
  if (!chunked) return;
  std::uint64_t table = file.Number(points, 8);
  // A writer that cannot seek appends the place instead.
  if (table == ~std::uint64_t{0}) {
    table = file.Number(file.size() - 8, 8);
    if (table < points || table > file.size()) return file.Lacks("its table of chunks");
  }
  // Otherwise the writer never came back to fill it in, and readers do without.
  if (table > points && file.Require(table, 8) && file.Number(table + 4, 4) > 0)
    file.Require(table, 9);
}

bool ProbeLas(Probe& file, bool named) {
  constexpr std::uint64_t kExtendedHeader = 60;
  constexpr std::uint64_t kCompressed = 0xc0;
  if (!file.Holds(0, "LASF") || !(named || file.Holds(24, "\1"))) return false;
  const std::uint64_t points = file.Number(96, 4);
  std::uint64_t count = file.Number(107, 4);
  if (!file.Require(0, points)) return true;
  if (file.Number(25, 1) >= 4 && file.Number(94, 2) >= 375) {
    if (count == 0) count = file.Number(247, 8);
    std::uint64_t at = file.Number(235, 8);
    for (auto left = file.Number(243, 4); left > 0 && file.Require(at, kExtendedHeader); --left) {
      at = SaturatedSum(at + kExtendedHeader, file.Number(at + 20, 8));
      file.Require(at, 0);
    }
  }
  if ((file.Number(104, 1) & kCompressed) == 0) {
    file.Require(points, SaturatedProduct(count, file.Number(105, 2)));
  } else if (count > 0) {
    ProbeChunkTable(file, points);
  }
  return true;
}

}  // namespace

constexpr FileCodec kLasCodec = {.name = "LAS", .endings = "las laz", .probe = ProbeLas};

}  // namespace sureload
