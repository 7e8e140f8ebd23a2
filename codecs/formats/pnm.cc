#include <array>

#include "codecs/opencv_image.h"
#include "codecs/pixels.h"
#include "codecs/registry.h"
#include "codecs/wrong_file.h"
#include "values/text.h"

namespace sureload {
namespace {

// Two letters are weak evidence: KITTI's calibration files begin "P0:".
bool IsPnm(Bytes start) {
  const std::string_view text = AsText(start);
  if (text.size() < 4 || text[0] != 'P' || text[1] < '1' || text[1] > '6') return false;
  const std::size_t next = text.find_first_not_of(" \t\r\n", 2);
  if (next == 2 || next == std::string_view::npos) return false;
  if (text[next] == '#') return true;
  const std::size_t end = text.find_first_not_of("0123456789", next);
  return end != next && end < text.size() &&
         std::string_view(" \t\r\n").find(text[end]) != std::string_view::npos;
}

Result<ImageHeader> ReadPnm(Bytes bytes) {
  const std::string_view text = AsText(bytes);
  const bool bitmap = text[1] == '1' || text[1] == '4';
  std::array<std::int64_t, 3> numbers = {0, 0, 1};
  std::size_t at = 2;
  for (std::size_t i = 0; i < (bitmap ? 2U : 3U); ++i) {
    at = text.find_first_not_of(" \t\r\n", at);
    while (at < text.size() && text[at] == '#') {
      at = text.find_first_not_of(" \t\r\n", text.find_first_of("\r\n", at));
    }
    const std::size_t end = text.find_first_not_of("0123456789", at);
    if (end >= text.size()) return Fault{Reason::kTruncated, "PNM ends inside its header"};
    const auto number = ParseInteger(text.substr(at, end - at));
    if (!number || *number > (1 << 30)) return Fault{Reason::kCorrupt, "PNM header is damaged"};
    numbers.at(i) = *number;
    at = end;
  }
  const auto [width, height, top] = numbers;
  const int sample = top > 255 ? 2 : 1;
  const std::uint64_t row = bitmap ? (width + 7) / 8 : width * sample * (text[1] == '6' ? 3 : 1);
  const std::uint64_t wanted = at + 1 + row * height;
  if (text[1] >= '4' && text.size() < wanted) return EndsEarly("PNM", text.size(), wanted);
  return ImageHeader{height, width, 3 * sample};
}

Decoded DecodePnm(FileBytes& file, const DecodeRequest& request) {
  const Array whole = file.Whole();
  return AsAskedFor(DecodeWithOpenCv(kPnmCodec, whole.bytes(), request.limits), kPnmCodec,
                    whole.bytes(), request.field());
}

// Raw values may begin with a signature as short as this.
Examination ExaminePnm(Bytes file, bool named) {
  return named ? Examination::Of(ReadPnm(file)) : Examination{};
}

}  // namespace

constexpr FileCodec kPnmCodec = {
    .name = "PNM",
    .matches = IsPnm,
    .endings = "pbm pgm ppm pnm",
    .options = "color exif",
    .image = ImageCodec{.read_header = ReadPnm},
    .decode = DecodePnm,
    .examine = ExaminePnm,
};

}  // namespace sureload
