#include <algorithm>
#include <array>

#include "codecs/pixels.h"
#include "codecs/registry.h"
#include "codecs/stored_array.h"
#include "codecs/wrong_file.h"
#include "values/elements.h"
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

struct PnmHeader {
  Shape shape;
  std::int64_t white = 1;
  bool bitmap = false;
  bool in_text = false;
  std::size_t pixels_at = 0;
};

Result<PnmHeader> ReadPnmHeader(Bytes bytes) {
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
  const auto [width, height, white] = numbers;
  if (width == 0 || height == 0 || white == 0 || white > 65535)
    return Fault{Reason::kCorrupt, "PNM header is damaged"};
  const int channels = text[1] == '3' || text[1] == '6' ? 3 : 1;
  const std::uint64_t row = bitmap ? (width + 7) / 8 : width * (white > 255 ? 2 : 1) * channels;
  const bool in_text = text[1] < '4';
  const std::uint64_t wanted = at + 1 + (in_text ? width * channels : row) * height;
  if (text.size() < wanted) return EndsEarly("PNM", text.size(), wanted);
  // The format has one space here, but writers on Windows put two.
  if (text.substr(at, 2) == "\r\n" && text.size() == wanted + 1) ++at;
  return PnmHeader{channels == 3 ? Shape{height, width, 3} : Shape{height, width}, white, bitmap,
                   in_text, at + 1};
}

template <typename T>
std::optional<Fault> ParsePnmText(std::string_view text, const PnmHeader& header,
                                  std::span<T> values) {
  std::string_view word;
  for (T& value : values) {
    while (word.empty() || word[0] == '#') {
      if (!word.empty()) text.remove_prefix(std::min(text.find_first_of("\r\n"), text.size()));
      word = TakeWord(text);
      if (word.empty()) return Fault{Reason::kTruncated, "PNM ends before its last pixel"};
    }
    // A bitmap's digits need no space between them.
    const std::size_t size = header.bitmap ? 1 : std::min(word.find('#'), word.size());
    const std::int64_t number = ParseInteger(word.substr(0, size)).value_or(-1);
    if (number < 0 || number > header.white)
      return Fault{Reason::kCorrupt, "PNM holds a value that is no number up to its maximum"};
    value = static_cast<T>(number);
    word.remove_prefix(size);
  }
  if (text.empty() && word.empty() && !header.bitmap) return MayEndInsideNumber("PNM");
  return std::nullopt;
}

Result<Array> ReadPnm(const Array& file, Color color, const Limits& limits) {
  const Result<PnmHeader> read = ReadPnmHeader(file.bytes());
  if (!read.ok()) return read.fault();
  const PnmHeader& header = read.value();
  const Shape& shape = header.shape;
  const DType dtype = header.white > 255 ? DType::kUint16 : DType::kUint8;
  if (auto fault = CheckImageSize(shape[0], shape[1], 3 * static_cast<int>(SizeOf(dtype)), limits))
    return *fault;
  Array image = header.in_text || header.bitmap
                    ? Array(dtype, shape)
                    : FromStored(file, header.pixels_at, {dtype, shape, std::endian::big});
  if (header.bitmap && !header.in_text)
    UnpackBits(file.bytes().subspan(header.pixels_at), shape[0], (shape[1] + 7) / 8, 1, image);
  std::optional<Fault> fault;
  const bool full_range = header.white == 255 || header.white == 65535;
  const auto finish = [&]<typename T>(std::span<T> values) {
    if (header.in_text) {
      fault = ParsePnmText(file.text().substr(header.pixels_at), header, values);
    } else if (!full_range && std::ranges::max(values) > header.white) {
      fault = Fault{Reason::kCorrupt, "PNM holds a value above its maximum"};
    }
    // A bitmap's 1 is black. As in PNG and in Pillow, ours is white.
    if (header.bitmap) std::ranges::for_each(values, [](T& value) { value ^= 1; });
  };
  dtype == DType::kUint8 ? finish(image.values<std::uint8_t>())
                         : finish(image.values<std::uint16_t>());
  if (fault && fault->reason != Reason::kSuspect) return *fault;
  if (color != Color::kStored && !full_range) image = Stretch(image, header.white);
  if (!fault) return image;
  fault->remains = image;
  return *fault;
}

Decoded DecodePnm(FileBytes& file, const DecodeRequest& request) {
  const Array whole = file.Whole();
  return AsAskedFor(ReadPnm(whole, request.field().color, request.limits), kPnmCodec, whole.bytes(),
                    request.field());
}

// Raw values may begin with a signature as short as this.
Examination ExaminePnm(Bytes file, bool named) {
  return named ? Examination::Of(ReadPnmHeader(file)) : Examination{};
}

}  // namespace

constexpr FileCodec kPnmCodec = {
    .name = "PNM",
    .matches = IsPnm,
    .endings = "pbm pgm ppm pnm",
    .options = "color exif",
    .image = ImageCodec{},
    .decode = DecodePnm,
    .examine = ExaminePnm,
};

}  // namespace sureload
