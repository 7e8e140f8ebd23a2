#include "codecs/byte_view.h"
#include "codecs/libraries/readers.h"
#include "codecs/registry.h"

#include <algorithm>

namespace sureload {
namespace {

// Some taggers put ID3 tags in front, as they would for MP3.
Bytes WithoutId3Tags(Bytes file) {
  constexpr std::uint64_t kHeader = 10;
  for (ByteView view{file}; view.Holds(0, "ID3"); view = {file}) {
    std::uint64_t size = 0;
    for (int at = 6; at < 10; ++at) size = size << 7 | (view.U8(at) & 0x7f);
    const bool footer = (view.U8(5) & 0x10) != 0;
    file = file.subspan(std::min<std::uint64_t>(size + (footer ? 2 : 1) * kHeader, file.size()));
  }
  return file;
}

// Blocks with their sizes come before the sound. Only decoding shows whether that is whole, so the
// codec has no probe.
std::optional<Fault> FindCutFlacHeader(Bytes bytes) {
  Probe file(bytes);
  file.set_big_endian(true);
  bool last = false;
  for (std::uint64_t at = 4; !last && file.whole();) {
    last = file.Number(at, 1) >= 0x80;
    at += 4 + file.Number(at + 1, 3);
    file.Require(at, 0);
  }
  return file.Verdict("FLAC");
}

Decoded DecodeFlac(FileBytes& file, const DecodeRequest& request) {
  const Array whole = file.Whole();
  const Bytes sound = WithoutId3Tags(whole.bytes());
  if (auto fault = FindCutFlacHeader(sound)) return Decoded::Only(*fault);
  const std::int64_t bits = (ByteView{sound, true}.U16(20) >> 4 & 31) + 1;
  const bool usual = bits == 8 || bits == 16 || bits == 24;
  return ReadSound(sound, "FLAC", usual ? Reason::kCorrupt : Reason::kUnsupported, request);
}

}  // namespace

constexpr FileCodec kFlacCodec = {
    .name = "FLAC",
    .matches = [](Bytes start) { return AsText(WithoutId3Tags(start)).starts_with("fLaC"); },
    .endings = "flac",
    .options = "key",
    .decode = DecodeFlac,
};

}  // namespace sureload
