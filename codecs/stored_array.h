#pragma once

#include <bit>
#include <cstddef>

#include "codecs/options.h"

// From the ways that files lay arrays out, to native byte order and row-major layout.

namespace sureload {

struct StoredLayout {
  DType dtype = DType::kUint8;
  Shape shape;
  std::endian order = std::endian::little;
  /// The first axis varies fastest.
  bool fortran = false;
};

inline std::endian BigIf(bool big) { return big ? std::endian::big : std::endian::little; }

/// The array that `file` holds in full from `offset` on. It shares the file's buffer where nothing
/// needs converting.
Array FromStored(const Array& file, std::size_t offset, const StoredLayout& layout);

/// Reverses the bytes of each scalar in place, unless `order` is this machine's.
void ToNativeOrder(const Array& array, std::endian order);

/// Spreads values of `bits` bits, highest first, over the scalars of `out`, whose type is an
/// integer that holds them. Each of the `rows` begins on a byte, `stride` bytes after the last.
void UnpackBits(Bytes packed, std::size_t rows, std::size_t stride, int bits, const Array& out);

/// Fills `to` with one value's bytes, as for a part that a file leaves out. Returns `to`.
Bytes FillWithCopies(Bytes value, std::span<std::byte> to);

}  // namespace sureload
