#include <algorithm>
#include <array>
#include <cstdlib>
#include <vector>

#include "codecs/byte_view.h"
#include "codecs/opencv_image.h"
#include "codecs/pixels.h"
#include "codecs/registry.h"
#include "codecs/wrong_file.h"

namespace sureload {
namespace {

bool IsBmp(Bytes bytes) {
  constexpr std::array<std::int64_t, 7> kHeaderSizes = {12, 40, 52, 56, 64, 108, 124};
  return AsText(bytes).starts_with("BM") &&
         std::ranges::count(kHeaderSizes, ByteView{bytes}.U32(14)) > 0;
}

Result<ImageHeader> ReadBmp(Bytes bytes) {
  const ByteView view{bytes};
  const bool old = view.U32(14) == 12;
  const auto side = [&](int at) {
    return std::abs(std::int64_t{static_cast<std::int32_t>(view.U32(at))});
  };
  const std::int64_t bits = view.U16(old ? 24 : 28);
  const ImageHeader header{old ? view.U16(20) : side(22), old ? view.U16(18) : side(18), 4,
                           bits <= 8};
  const bool run_length = !old && (view.U32(30) == 1 || view.U32(30) == 2);
  const std::uint64_t row = (header.width * std::min<std::int64_t>(bits, 32) + 31) / 32 * 4;
  const std::uint64_t wanted = std::max<std::int64_t>(view.U32(10), 14 + view.U32(14)) +
                               (run_length ? view.U32(34) : row * header.height);
  if (bytes.size() < wanted) return EndsEarly("BMP", bytes.size(), wanted);
  return header;
}

// A copy whose palette maps each id to the gray of that value, so that OpenCV returns the ids.
std::vector<std::byte> WithIdentityPalette(Bytes bytes) {
  const ByteView view{bytes};
  std::vector<std::byte> copy(bytes.begin(), bytes.end());
  const std::int64_t entry = view.U32(14) == 12 ? 3 : 4;
  std::int64_t at = 14 + view.U32(14);
  for (int id = 0; id < 256 && at + entry <= view.U32(10) && view.Has(at, entry);
       ++id, at += entry) {
    std::fill_n(copy.begin() + at, 3, static_cast<std::byte>(id));
  }
  return copy;
}

Decoded DecodeBmp(FileBytes& file, const DecodeRequest& request) {
  const Array whole = file.Whole();
  const Bytes bytes = whole.bytes();
  const Result<ImageHeader> header = ReadBmp(bytes);
  const bool ids = request.field().color == Color::kStored && header.ok() && header.value().palette;
  return AsAskedFor(
      ids ? RunOpenCv(kBmpCodec, WithIdentityPalette(bytes), kImreadGray, request.limits)
          : DecodeWithOpenCv(kBmpCodec, bytes, request.limits),
      kBmpCodec, bytes, request.field());
}

// Raw values may begin with a signature as short as this.
Examination ExamineBmp(Bytes file, bool named) {
  return named ? Examination::Of(ReadBmp(file)) : Examination{};
}

}  // namespace

constexpr FileCodec kBmpCodec = {
    .name = "BMP",
    .matches = IsBmp,
    .endings = "bmp",
    .options = "color exif",
    .image = ImageCodec{.read_header = ReadBmp},
    .decode = DecodeBmp,
    .examine = ExamineBmp,
};

}  // namespace sureload
