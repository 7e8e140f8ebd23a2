#include "codecs/stored_array.h"

#include <algorithm>
#include <cstring>

#include "values/elements.h"

namespace sureload {
namespace {

// The first and the last axis change places in small squares, which stay in the cache.
template <std::size_t kItem>
void CopyFromFortranOrder(const std::byte* from, const Array& out) {
  constexpr std::int64_t kSide = 32;
  const Shape& shape = out.shape();
  const std::int64_t first = shape.front();
  const std::int64_t last = shape.back();
  const std::int64_t middles = static_cast<std::int64_t>(out.size()) / first / last;
  std::byte* to = out.bytes().data();
  for (std::int64_t middle = 0; middle < middles; ++middle) {
    std::int64_t reversed = 0;
    for (std::int64_t axis = std::ssize(shape) - 2, rest = middle; axis > 0; rest /= shape[axis--])
      reversed = reversed * shape[axis] + rest % shape[axis];
    for (std::int64_t start = 0; start < last; start += kSide) {
      for (std::int64_t i = 0; i < first; ++i) {
        for (std::int64_t k = start; k < std::min(start + kSide, last); ++k) {
          std::memcpy(to + ((i * middles + middle) * last + k) * kItem,
                      from + ((k * middles + reversed) * first + i) * kItem, kItem);
        }
      }
    }
  }
}

}  // namespace

void ToNativeOrder(const Array& array, std::endian order) {
  if (order == std::endian::native) return;
  VisitScalar(array.dtype(), [bytes = array.bytes()]<typename T>(T) {
    for (std::size_t at = 0; at < bytes.size(); at += sizeof(T))
      std::reverse(bytes.data() + at, bytes.data() + at + sizeof(T));
  });
}

Array FromStored(const Array& file, std::size_t offset, const StoredLayout& layout) {
  const std::byte* from = file.bytes().data() + offset;
  const bool complex = IsComplex(layout.dtype);
  const std::size_t scalar = SizeOf(layout.dtype) / (complex ? 2 : 1);
  const bool transposed = layout.fortran && layout.shape.size() > 1;
  if (reinterpret_cast<std::uintptr_t>(from) % scalar == 0 && !transposed &&
      (layout.order == std::endian::native || scalar == 1))
    return file.View(layout.dtype, layout.shape, offset);
  Array array(layout.dtype, layout.shape);
  if (array.size() == 0) return array;
  if (transposed) {
    VisitScalar(layout.dtype, [&]<typename T>(T) {
      (complex ? CopyFromFortranOrder<2 * sizeof(T)> : CopyFromFortranOrder<sizeof(T)>)(from,
                                                                                        array);
    });
  } else {
    std::memcpy(array.bytes().data(), from, array.bytes().size());
  }
  ToNativeOrder(array, layout.order);
  return array;
}

void UnpackBits(Bytes packed, std::size_t rows, std::size_t stride, int bits, const Array& out) {
  VisitScalar(out.dtype(), [&]<typename T>(T) {
    if constexpr (std::is_integral_v<T> && sizeof(T) <= 4) {
      using Wide = std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>;
      T* to = Scalars<T>(out).data();
      const std::size_t width = out.size() / rows;
      for (std::size_t row = 0; row < rows; ++row) {
        const std::byte* from = packed.data() + row * stride;
        std::uint64_t held = 0;
        int count = 0;
        for (std::size_t i = 0; i < width; ++i, count -= bits) {
          for (; count < bits; count += 8) held = (held << 8) | static_cast<std::uint64_t>(*from++);
          *to++ = static_cast<T>(static_cast<Wide>(held << (64 - count)) >> (64 - bits));
        }
      }
    }
  });
}

Bytes FillWithCopies(Bytes value, std::span<std::byte> to) {
  for (std::size_t at = 0; at < to.size(); at += value.size()) std::ranges::copy(value, &to[at]);
  return to;
}

}  // namespace sureload
