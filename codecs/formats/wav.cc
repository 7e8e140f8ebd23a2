#include "codecs/byte_view.h"
#include "codecs/libraries/readers.h"
#include "codecs/registry.h"
#include "codecs/structure.h"

namespace sureload {
namespace {

bool IsWav(Bytes start) {
  const std::string_view text = AsText(start);
  return ByteView{start}.Holds(8, "WAVE") && ListsWord("RIFF RIFX RF64 BW64", text.substr(0, 4));
}

// The file is a row of chunks, each with its size. Only those up to the samples matter.
bool ProbeWav(Probe& file, bool named) {
  const bool wide = file.Holds(0, "RF64") || file.Holds(0, "BW64");
  if (!wide && !file.Holds(0, "RIFF") && !file.Holds(0, "RIFX")) return false;
  if (!file.Holds(8, "WAVE") && (!named || file.size() >= 12)) return false;
  file.set_big_endian(file.Holds(0, "RIFX"));
  for (std::uint64_t at = 12; file.Require(at, 8);) {
    const std::uint64_t size = file.Number(at + 4, 4);
    if (file.Holds(at, "data")) {
      // A writer that streams cannot know the size, and puts one near 2 or 4 GiB.
      const bool unknown = (size + 0x10000) % 0x80000000 <= 0x10000 && size > 0;
      file.Require(at + 8, wide ? file.Number(28, 8) : (unknown ? 0 : size));
      break;
    }
    at += 8 + size;
    // A chunk of an odd size is followed by a zero, unless its writer forgot.
    if (size % 2 == 1 && !file.Holds(at, "data") && !file.Holds(at, "fmt ")) ++at;
  }
  return true;
}

Decoded DecodeWav(FileBytes& file, const DecodeRequest& request) {
  const Array whole = file.Whole();
  if (auto fault = FindBrokenStructure(kWavCodec, whole.bytes())) return Decoded::Only(*fault);
  // Of the many encodings that WAV may hold, plain integers and floats surely open.
  const ByteView view{whole.bytes()};
  const bool plain = view.Holds(0, "RIFF") && view.Holds(12, "fmt ") &&
                     (view.U16(20) == 1 || view.U16(20) == 3) && view.U16(34) <= 32;
  return ReadSound(whole.bytes(), "WAV", plain ? Reason::kCorrupt : Reason::kUnsupported, request);
}

}  // namespace

constexpr FileCodec kWavCodec = {
    .name = "WAV",
    .matches = IsWav,
    .endings = "wav",
    .options = "key",
    .loose = true,
    .decode = DecodeWav,
    .probe = ProbeWav,
};

}  // namespace sureload
