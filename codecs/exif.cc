#include "codecs/exif.h"

#include <algorithm>

#include "codecs/byte_view.h"
#include "values/text.h"

namespace sureload {

std::optional<std::int64_t> FindTiffTag(Bytes bytes, int tag) {
  const ByteView view{bytes, AsText(bytes).starts_with("MM")};
  const bool big = view.U16(2) == 43;
  const int word = big ? 8 : 4;
  const int count_size = big ? 8 : 2;
  const int entry_size = 4 + 2 * word;
  std::uint64_t at = view.Read(word, word);
  std::uint64_t count = view.Read(at, count_size);
  for (at += count_size; count > 0 && view.Has(at, entry_size); --count, at += entry_size) {
    if (view.U16(at) != tag) continue;
    const std::int64_t type = view.U16(at + 2);
    const int size = type == 3 ? 2 : (type == 16 ? 8 : 4);
    std::uint64_t value = at + 4 + word;
    if (view.Read(at + 4, word) > static_cast<std::uint64_t>(word / size))
      value = view.Read(value, word);
    return static_cast<std::int64_t>(std::min<std::uint64_t>(view.Read(value, size), 1ULL << 40));
  }
  return std::nullopt;
}

int OrientationInExif(Bytes exif) {
  const std::int64_t orientation = FindTiffTag(exif, 274).value_or(1);
  return orientation >= 1 && orientation <= 8 ? static_cast<int>(orientation) : 1;
}

int ReadOrientation(const FileCodec& codec, Bytes file) {
  return codec.image && codec.image->find_exif != nullptr
             ? OrientationInExif(codec.image->find_exif(file))
             : 1;
}

}  // namespace sureload
