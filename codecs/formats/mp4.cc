#include "codecs/formats/mp4.h"

#include <set>
#include <string>

#include "codecs/registry.h"

namespace sureload {
std::optional<ByteRange> FindBox(Probe& file, ByteRange within, std::string_view type) {
  for (std::uint64_t at = within.offset; at + 8 <= within.end() && file.whole();) {
    const std::uint64_t stated = file.Number(at, 4);
    const std::uint64_t header = stated == 1 ? 16 : 8;
    const std::uint64_t size = stated == 1 ? file.Number(at + 8, 8) : stated;
    if (size < header || size > within.end() - at) break;
    if (file.Holds(at + 4, type)) return ByteRange{at + header, size - header};
    at += size;
  }
  return std::nullopt;
}

bool ProbeMp4(Probe& file, bool named) {
  static const std::set<std::string, std::less<>> known = {"ftyp", "moov", "mdat", "moof", "meta",
                                                           "free", "skip", "wide", "sidx", "mfra"};
  const bool typed = file.Holds(4, "ftyp") && file.Holds(0, std::string(2, '\0'));
  if (!typed && !(named && known.contains(file.Peek(4, 4)))) return false;
  file.set_big_endian(true);
  bool indexed = false;
  bool needs_media = false;
  bool has_media = false;
  for (std::uint64_t at = 0; at < file.size() && file.whole();) {
    const std::string type(file.Peek(at + 4, 4));
    // Phones append data of their own after the last box.
    if (indexed && !needs_media && !known.contains(type)) break;
    std::uint64_t size = file.Number(at, 4);
    if (size == 1) size = file.Number(at + 8, 8);
    if (size == 0) size = file.size() - at;
    if (size < 8 || !file.Require(at, size)) break;
    indexed |= type == "moov" || type == "meta" || type == "moof";
    has_media |= type == "mdat";
    // The first segment of a stream has no media of its own.
    if (type == "moov" && !has_media) needs_media = !FindBox(file, {at + 8, size - 8}, "mvex");
    needs_media = type == "moof" || (needs_media && type != "mdat");
    at += size;
  }
  if (!indexed) file.Lacks("its index (the moov box)");
  if (needs_media) file.Lacks("its media (an mdat box)");
  return true;
}

constexpr FileCodec kMp4Codec = {.name = "MP4", .endings = "mp4 m4a m4v mov", .probe = ProbeMp4};

}  // namespace sureload
