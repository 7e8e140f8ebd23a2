#include "codecs/formats/mp4.h"

#include <set>

#include "codecs/registry.h"

namespace sureload {
namespace {

bool HasChild(Probe& file, std::uint64_t box, std::uint64_t end, std::string_view type) {
  for (std::uint64_t at = box + 8; at + 8 <= end && file.whole();) {
    if (file.Holds(at + 4, type)) return true;
    const std::uint64_t size = file.Number(at, 4);
    if (size < 8) break;
    at += size;
  }
  return false;
}

}  // namespace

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
    if (type == "moov" && !has_media) needs_media = !HasChild(file, at, at + size, "mvex");
    needs_media = type == "moof" || (needs_media && type != "mdat");
    at += size;
  }
  if (!indexed) file.Lacks("its index (the moov box)");
  if (needs_media) file.Lacks("its media (an mdat box)");
  return true;
}

constexpr FileCodec kMp4Codec = {.name = "MP4", .endings = "mp4 m4a m4v mov", .probe = ProbeMp4};

}  // namespace sureload
