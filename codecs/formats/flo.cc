// Middlebury's optical flow: a tag, the width, the height, and two floats for each pixel.

#include "codecs/byte_view.h"
#include "codecs/registry.h"
#include "codecs/stored_array.h"
#include "codecs/structure.h"
#include "codecs/wrong_file.h"

namespace sureload {
namespace {

constexpr std::uint64_t kFloHeader = 12;

bool IsFlo(Bytes start) { return AsText(start).starts_with("PIEH"); }

bool ProbeFlo(Probe& file, bool named) {
  if (!named || !file.Matches(IsFlo)) return false;
  const std::uint64_t pixels = file.Number(4, 4) * file.Number(8, 4);
  if (pixels == 0) file.Damaged("its header gives no size");
  file.Require(kFloHeader, SaturatedProduct(pixels, 8));
  return true;
}

Result<Array> ReadFlo(const Array& file, const Limits& limits) {
  if (auto fault = FindBrokenStructure(kFloCodec, file.bytes())) return *fault;
  const ByteView view{file.bytes()};
  if (auto fault = CheckImageSize(view.U32(8), view.U32(4), 8, limits)) return *fault;
  const Array flow = FromStored(file, kFloHeader, {DType::kFloat32, {view.U32(8), view.U32(4), 2}});
  const std::uint64_t extra = file.size() - kFloHeader - flow.bytes().size();
  if (extra > 0) return GoesOn(".flo", extra, flow);
  return flow;
}

Decoded DecodeFlo(FileBytes& file, const DecodeRequest& request) {
  Decoded decoded = Decoded::Only(ReadFlo(file.Whole(), request.limits));
  decoded.traits.vectors = true;
  return decoded;
}

}  // namespace

constexpr FileCodec kFloCodec = {
    .name = ".flo",
    .matches = IsFlo,
    .endings = "flo",
    .loose = true,
    .decode = DecodeFlo,
    .probe = ProbeFlo,
};

}  // namespace sureload
