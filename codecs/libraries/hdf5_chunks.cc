#include "codecs/libraries/hdf5_chunks.h"

#include <fmt/core.h>
#include <libdeflate.h>
#include <liblzf/lzf.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "codecs/byte_view.h"
#include "codecs/compression.h"
#include "codecs/stored_array.h"
#include "values/elements.h"

namespace sureload {
namespace {

// The sum follows the bytes. Before 1.6.3, libhdf5 swapped the bytes within its halves.
bool HasRightFletcher(Bytes chunk) {
  if (chunk.size() < 4) return false;
  const std::size_t size = chunk.size() - 4;
  const ByteView data{chunk.first(size)};
  std::uint64_t low = 0;
  std::uint64_t high = 0;
  for (std::size_t at = 0; at < size; at += 2) {
    low += data.U8(at) << 8 | data.U8(at + 1);
    high += low;
    if (at % 8192 != 0) continue;
    low %= 0xffff;
    high %= 0xffff;
  }
  return std::ranges::any_of(std::array{false, true}, [&](bool swapped) {
    const ByteView sum{chunk.subspan(size), swapped};
    return sum.Read(0, 2) % 0xffff == low % 0xffff && sum.Read(2, 2) % 0xffff == high % 0xffff;
  });
}

template <std::size_t kItem>
void Interleave(const std::byte* __restrict from, std::byte* __restrict to, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    for (std::size_t plane = 0; plane < kItem; ++plane)
      to[i * kItem + plane] = from[plane * count + i];
  }
}

void Unshuffle(Bytes from, DType dtype, std::byte* to) {
  const std::size_t count = from.size() / SizeOf(dtype);
  VisitScalar(dtype, [&]<typename T>(T) {
    (IsComplex(dtype) ? Interleave<2 * sizeof(T)> : Interleave<sizeof(T)>)(from.data(), to, count);
  });
  const std::size_t done = count * SizeOf(dtype);
  std::ranges::copy(from.subspan(done), to + done);
}

// The result lies in the chunk or in one of the two buffers. It is empty if a filter fails.
Bytes UndoFilters(const StoredChunks& stored, const StoredChunk& chunk, DType dtype,
                  std::array<Array, 2>& buffers) {
  Bytes bytes = chunk.bytes.bytes();
  for (std::size_t i = stored.filters.size(); i-- > 0;) {
    if ((chunk.skipped >> i & 1) != 0) continue;
    if (stored.filters[i] == ChunkFilter::kFletcher32) {
      if (!HasRightFletcher(bytes)) return {};
      bytes = bytes.first(bytes.size() - 4);
      continue;
    }
    std::swap(buffers[0], buffers[1]);
    const std::span<std::byte> to = buffers[0].bytes();
    std::size_t size = bytes.size();
    if (stored.filters[i] == ChunkFilter::kShuffle) {
      if (size > to.size()) return {};
      Unshuffle(bytes, dtype, to.data());
    } else if (stored.filters[i] == ChunkFilter::kLzf) {
      size = bytes.empty() ? 0 : lzf_decompress(bytes.data(), bytes.size(), to.data(), to.size());
    } else if (libdeflate_zlib_decompress(Inflater(), bytes.data(), bytes.size(), to.data(),
                                          to.size(), &size) != LIBDEFLATE_SUCCESS) {
      return {};
    }
    bytes = to.first(size);
  }
  return bytes;
}

// Copies row by row, and leaves out what hangs over the array's edge.
void PlaceChunk(Bytes chunk, const Shape& shape, const Shape& corner, const Array& out) {
  const std::size_t item = SizeOf(out.dtype());
  const std::size_t last = shape.size() - 1;
  Shape part(shape.size());
  for (std::size_t axis = 0; axis <= last; ++axis)
    part[axis] = std::min(shape[axis], out.shape()[axis] - corner[axis]);
  for (Shape index(shape.size());;) {
    std::int64_t from = 0;
    std::int64_t to = 0;
    for (std::size_t axis = 0; axis <= last; ++axis) {
      from = from * shape[axis] + index[axis];
      to = to * out.shape()[axis] + corner[axis] + index[axis];
    }
    std::memcpy(&out.bytes()[to * item], &chunk[from * item], part[last] * item);
    std::size_t axis = last;
    for (; axis > 0 && ++index[axis - 1] == part[axis - 1]; --axis) index[axis - 1] = 0;
    if (axis == 0) return;
  }
}

}  // namespace

std::optional<Fault> AssembleChunks(const StoredChunks& stored, const Array& out) {
  const std::uint64_t size = ByteSize(out.dtype(), stored.shape).value_or(0);
  // A checksum may lie inside the compression.
  const Shape room = {static_cast<std::int64_t>(size + 4 * stored.filters.size())};
  std::array buffers = {Array(DType::kBytes, room), Array(DType::kBytes, room)};
  for (const StoredChunk& chunk : stored.chunks) {
    const Bytes plain = chunk.written
                            ? UndoFilters(stored, chunk, out.dtype(), buffers)
                            : FillWithCopies(chunk.bytes.bytes(), buffers[0].bytes().first(size));
    if (plain.size() != size) {
      return Fault{
          Reason::kCorrupt,
          fmt::format("HDF5 is damaged: the chunk at {} fails its checksum or has the wrong size",
                      ToString(chunk.corner))};
    }
    PlaceChunk(plain, stored.shape, chunk.corner, out);
  }
  return std::nullopt;
}

}  // namespace sureload
