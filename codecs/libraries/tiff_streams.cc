#include "codecs/libraries/tiff_streams.h"

#include <libdeflate.h>

#include <algorithm>
#include <array>

#include "codecs/byte_view.h"
#include "codecs/compression.h"

namespace sureload {

// Follows only the lengths of the strings.
bool LzwIsWhole(Bytes stream, std::uint64_t needed, std::uint64_t padded) {
  constexpr std::uint32_t kClear = 256;
  constexpr std::uint32_t kEnd = 257;
  constexpr std::uint32_t kCodes = 4096;
  // The encoding from before TIFF 5 has its bits the other way round, and is left to libtiff.
  if (const ByteView view{stream}; view.U8(0) == 0 && (view.U8(1) & 1) != 0) return true;
  std::array<std::uint16_t, kCodes> lengths;
  std::fill_n(lengths.begin(), kClear, 1);
  std::uint32_t next = kEnd + 1;
  std::uint32_t last_length = 0;
  std::uint64_t total = 0;
  std::uint32_t held = 0;
  int count = 0;
  int width = 9;
  for (std::size_t at = 0; total <= padded;) {
    const bool full = total == needed || total == padded;
    // Writers leave the last code out, or give it the wrong width.
    if (full && stream.size() - at <= 3) return true;
    for (; count < width && at < stream.size(); count += 8)
      held = (held << 8) | static_cast<std::uint32_t>(stream[at++]);
    if (count < width) return false;
    count -= width;
    const std::uint32_t code = (held >> count) & ((1U << width) - 1);
    if (code == kEnd) return full;
    if (code == kClear) {
      next = kEnd + 1;
      last_length = 0;
      width = 9;
      continue;
    }
    if (last_length > 0 && next < kCodes) lengths[next++] = last_length + 1;
    if (code >= next) return false;
    if (next + 1 >= 1U << width && width < 12) ++width;
    total += last_length = lengths[code];
  }
  return false;
}

bool DeflateIsWhole(Bytes stream, Bytes decoded, std::uint64_t padded) {
  if (stream.size() < 6) return false;
  if (!decoded.empty() && libdeflate_adler32(1, decoded.data(), decoded.size()) ==
                              ByteView{stream, true}.U32(stream.size() - 4))
    return true;
  const Array room(
      DType::kBytes,
      {static_cast<std::int64_t>(std::min(padded, stream.size() * kMostDeflateRatio))});
  std::size_t size = 0;
  return libdeflate_zlib_decompress(Inflater(), stream.data(), stream.size(), room.bytes().data(),
                                    room.size(), &size) == LIBDEFLATE_SUCCESS;
}

}  // namespace sureload
