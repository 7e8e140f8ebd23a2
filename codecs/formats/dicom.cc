// A DICOM file is a row of elements, each with a tag and a size, or else with a mark at its end.

#include <fmt/core.h>
#include <libdeflate.h>

#include <algorithm>

#include "codecs/byte_view.h"
#include "codecs/compression.h"
#include "codecs/formats/jpeg2000.h"
#include "codecs/pages.h"
#include "codecs/pixels.h"
#include "codecs/registry.h"
#include "codecs/run_plugin.h"
#include "codecs/structure.h"
#include "codecs/wrong_file.h"
#include "values/elements.h"

namespace sureload {
namespace {

constexpr LibraryName kDcmtkLibrary{"dcmtk", "DICOM files need DCMTK", "libdcmtk-dev"};
constexpr std::uint64_t kOpenSize = 0xffffffff;
constexpr std::uint64_t kMarkGroup = 0xfffe;
constexpr std::string_view kDeflatedSyntax = "1.2.840.10008.1.2.1.99";

struct DicomElement {
  std::uint64_t group = 0;
  std::uint64_t number = 0;
  std::uint64_t value_at = 0;
  std::uint64_t size = 0;
};

bool NamesDicomType(Probe& file, std::uint64_t element) {
  return std::ranges::count_if(file.Peek(element + 4, 2),
                               [](char c) { return c >= 'A' && c <= 'Z'; }) == 2;
}

// `typed` says that the file's elements name their types. Those inside one of an unknown type
// don't.
DicomElement ReadDicomElement(Probe& file, std::uint64_t at, bool typed) {
  DicomElement element{file.Number(at, 2), file.Number(at + 2, 2), at + 8, file.Number(at + 4, 4)};
  if (!typed || element.group == kMarkGroup || !NamesDicomType(file, at)) return element;
  const bool wide = ListsWord("OB OD OF OL OV OW SQ SV UC UN UR UT UV", file.Peek(at + 4, 2));
  element.value_at += wide ? 4 : 0;
  element.size = wide ? file.Number(at + 8, 4) : file.Number(at + 6, 2);
  return element;
}

// Older files lack the preamble, and begin at once with one of the lowest tags.
bool IsDicom(Bytes start) {
  if (ByteView{start}.Holds(128, "DICM")) return true;
  Probe file(start);
  const DicomElement first = ReadDicomElement(file, 0, true);
  if ((first.group != 2 && first.group != 8) || first.number > 0x16 || first.size > 64)
    return false;
  const DicomElement second = ReadDicomElement(file, first.value_at + first.size, true);
  const DicomElement third = ReadDicomElement(file, second.value_at + second.size, true);
  return second.group == first.group && second.number > first.number &&
         third.group == first.group && third.number > second.number;
}

// What comes first says how the rest is written.
struct DicomPreface {
  std::string syntax;
  std::uint64_t syntax_at = 0;
  std::uint64_t end = 0;
};

DicomPreface ReadDicomPreface(Probe& file) {
  DicomPreface preface{.end = file.Holds(128, "DICM") ? 132U : 0U};
  while (file.Number(preface.end, 2) == 2 && file.whole()) {
    const DicomElement element = ReadDicomElement(file, preface.end, true);
    if (element.number == 0x10) {
      preface.syntax = file.Peek(element.value_at,
                                 std::min<std::uint64_t>(element.size, kDeflatedSyntax.size()));
      preface.syntax_at = element.value_at;
    }
    preface.end = element.value_at + element.size;
  }
  return preface;
}

// The same file without its deflation, which DCMTK would undo with no word on a cut.
Result<Array> InflateDicom(const Array& file, const Limits& limits) {
  Probe probe(file.bytes());
  const auto [syntax, syntax_at, end] = ReadDicomPreface(probe);
  if (syntax != kDeflatedSyntax || !probe.whole()) return file;
  const Bytes packed = file.bytes().subspan(end);
  for (std::int64_t room = 8 * std::ssize(file.bytes());; room *= 4) {
    const auto most = static_cast<std::int64_t>(std::max(limits.decoded_bytes, end));
    const Array plain(DType::kBytes, {std::min(room, most)});
    std::size_t size = 0;
    const auto status =
        libdeflate_deflate_decompress(Inflater(), packed.data(), packed.size(),
                                      plain.bytes().data() + end, plain.size() - end, &size);
    if (status == LIBDEFLATE_INSUFFICIENT_SPACE && room < most) continue;
    if (status == LIBDEFLATE_INSUFFICIENT_SPACE)
      return CheckDecodedSize(DType::kBytes, {most + 1}, limits).value();
    if (status != LIBDEFLATE_SUCCESS)
      return Fault{Reason::kCorrupt, "DICOM is cut short, or its deflated data is damaged"};
    std::ranges::copy(file.bytes().first(end), plain.bytes().begin());
    // Without its ".99", that names the same syntax with no deflation.
    std::ranges::fill(plain.bytes().subspan(syntax_at + syntax.size() - 3, 3), std::byte{0});
    return plain.View(DType::kBytes, {static_cast<std::int64_t>(end + size)});
  }
}

bool ProbeDicom(Probe& file, bool /*named*/) {
  constexpr std::uint64_t kPixelGroup = 0x7fe0;
  constexpr std::uint64_t kItem = 0xe000;
  // DCMTK follows them by recursion.
  constexpr int kMostDepth = 128;
  if (!file.Matches(IsDicom)) return false;
  auto [syntax, syntax_at, at] = ReadDicomPreface(file);
  if (syntax == kDeflatedSyntax) return true;
  file.set_big_endian(syntax.starts_with("1.2.840.10008.1.2.2"));
  const bool typed = NamesDicomType(file, at);
  bool pixels = false;
  for (int depth = 0; file.whole() && (depth > 0 || (at < file.size() && !pixels));) {
    const DicomElement element = ReadDicomElement(file, at, typed);
    pixels |= depth == 0 && element.group == kPixelGroup && element.number >= 8;
    if (element.group == 0 && element.number == 0 && element.size == 0)
      file.Damaged(fmt::format("zeros stand where an element should, at byte {}", at));
    if (element.size == kOpenSize && ++depth > kMostDepth)
      file.Damaged("its sequences have no ends");
    if (element.group == kMarkGroup && element.number != kItem && depth > 0) --depth;
    at = element.value_at + (element.size == kOpenSize ? 0 : element.size);
    file.Require(at, 0);
  }
  return true;
}

// The bits above a sample's own may hold anything. With `invert`, the range is turned round.
void KeepOwnBits(const Array& frame, int bits, bool invert) {
  VisitScalar(frame.dtype(), [&]<typename T>(T) {
    if constexpr (std::is_integral_v<T>) {
      const int spare = std::max(static_cast<int>(8 * sizeof(T)) - bits, 0);
      if (spare == 0 && !invert) return;
      for (T& value : Scalars<T>(frame))
        value =
            static_cast<T>(static_cast<std::uint64_t>(invert ? ~value : value) << spare) >> spare;
    }
  });
}

// Fills `frame`, and gives the bits of a sample. A codestream's word on those counts, but not its
// word on their sign.
Result<int> UnpackJpeg2000Frame(const Array& stream, const Array& frame, const Limits& limits) {
  const Result<Jpeg2000Image> image = ReadJpeg2000(stream.bytes(), true, limits);
  if (!image.ok()) return Fault{image.fault().reason, "DICOM's " + image.fault().message};
  const Array& pixels = image.value().pixels;
  if (pixels.shape() != frame.shape() || SizeOf(pixels.dtype()) > SizeOf(frame.dtype()))
    return Fault{Reason::kCorrupt,
                 "DICOM is damaged: its JPEG 2000 has another size than its header gives"};
  VisitScalar(pixels.dtype(), [&]<typename From>(From) {
    VisitScalar(frame.dtype(), [&]<typename To>(To) {
      if constexpr (std::is_integral_v<From> && std::is_integral_v<To>)
        std::ranges::copy(Scalars<From>(pixels), Scalars<To>(frame).begin());
    });
  });
  return image.value().bits;
}

Array Rescale(const Array& frame, double slope, double intercept) {
  const Array scaled(DType::kFloat64, frame.shape());
  VisitScalar(frame.dtype(), [&]<typename T>(T) {
    std::ranges::transform(Scalars<T>(frame), scaled.values<double>().begin(), [&](T value) {
      return static_cast<double>(Widen(value)) * slope + intercept;
    });
  });
  return scaled;
}

// `place` is the frame's among those that DCMTK gave.
Result<Array> FinishFrame(const PluginOutput& file, std::int64_t number, std::int64_t place,
                          Color color, const Limits& limits) {
  const Array& pixels = file.arrays.at("pixels");
  const Shape shape(pixels.shape().begin() + 1, pixels.shape().end());
  const auto has = [&](const char* colors) { return file.facts.contains(colors); };
  const bool ycc = has("YBR_FULL") || has("YBR_FULL_422");
  const bool plain = shape[2] == 1 ? has("MONOCHROME1") || has("MONOCHROME2")
                                   : ycc || has("RGB") || has("YBR_RCT") || has("YBR_ICT");
  if (!plain && color != Color::kStored)
    return Fault{Reason::kUnsupported,
                 "DICOM has a palette or other colours that are not plain; use `color: stored`"};
  if (has("MONOCHROME1") && IsFloat(pixels.dtype()))
    return Fault{Reason::kUnsupported,
                 "DICOM is MONOCHROME1 in floats, which have no range to turn round"};
  const auto rescale = file.arrays.find("rescale");
  const auto pixel = (rescale != file.arrays.end() ? 8 : SizeOf(pixels.dtype())) *
                     (color == Color::kStored ? shape[2] : 3);
  if (auto fault = CheckImageSize(shape[0], shape[1], static_cast<int>(pixel), limits))
    return *fault;
  Array frame = WithoutLoneChannel(
      pixels.View(pixels.dtype(), shape, place * (pixels.bytes().size() / pixels.shape()[0])));
  Result<int> bits = static_cast<int>(file.facts.at("bits"));
  if (const auto stream = file.arrays.find(fmt::format("jpeg2000 {}", number));
      stream != file.arrays.end())
    bits = UnpackJpeg2000Frame(stream->second, frame, limits);
  if (!bits.ok()) return bits.fault();
  KeepOwnBits(frame, bits.value(), has("MONOCHROME1"));
  if (ycc && plain) YccToRgb(frame, bits.value());
  if (rescale != file.arrays.end()) {
    const std::span<double> numbers = rescale->second.values<double>();
    frame = Rescale(frame, numbers[2 * place], numbers[2 * place + 1]);
  }
  return ConvertColor(frame, color);
}

Decoded DecodeDicom(FileBytes& file, const DecodeRequest& request) {
  const Result<Array> plain = InflateDicom(file.Whole(), request.limits);
  if (!plain.ok()) return Decoded::Only(plain);
  const Array& whole = plain.value();
  if (auto fault = FindBrokenStructure(kDicomCodec, whole.bytes())) return Decoded::Only(*fault);
  const std::int64_t choice = request.every_key ? kAllPages : request.field().pages.value_or(0);
  const auto read = RunPlugin<kDcmtkLibrary>({whole.bytes(), choice}, request.limits);
  if (!read.ok()) return Decoded::Only(read.fault());
  const PluginOutput& output = read.value();
  Decoded decoded = DecodePages(
      "DICOM", output.facts.at("frames"), request, [&](std::int64_t frame, Color color) {
        return FinishFrame(output, frame, choice == kAllPages ? frame : 0, color, request.limits);
      });
  decoded.traits.palette = output.facts.contains("PALETTE COLOR");
  const auto spare = output.facts.find("spare");
  if (Result<Array>& first = decoded.arrays[0].array;
      first.ok() && spare != output.facts.end() && spare->second > 0)
    first = GoesOn("DICOM", spare->second, first.value());
  return decoded;
}

}  // namespace

constexpr FileCodec kDicomCodec = {
    .name = "DICOM",
    .matches = IsDicom,
    .endings = "dcm dicom",
    .options = "color exif pages",
    .loose = true,
    .image = ImageCodec{.frames = true},
    .decode = DecodeDicom,
    .probe = ProbeDicom,
};

}  // namespace sureload
