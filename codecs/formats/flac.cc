#include "codecs/byte_view.h"
#include "codecs/libraries/readers.h"
#include "codecs/registry.h"

namespace sureload {
namespace {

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
  if (auto fault = FindCutFlacHeader(whole.bytes())) return Decoded::Only(*fault);
  const std::int64_t bits = (ByteView{whole.bytes(), true}.U16(20) >> 4 & 31) + 1;
  const bool usual = bits == 8 || bits == 16 || bits == 24;
  return ReadSound(whole.bytes(), "FLAC", usual ? Reason::kCorrupt : Reason::kUnsupported, request);
}

}  // namespace

constexpr FileCodec kFlacCodec = {
    .name = "FLAC",
    .matches = [](Bytes start) { return AsText(start).starts_with("fLaC"); },
    .endings = "flac",
    .options = "key",
    .decode = DecodeFlac,
};

}  // namespace sureload
