#include "codecs/examine.h"

#include "codecs/decode.h"
#include "codecs/image_header.h"
#include "codecs/jpeg.h"
#include "codecs/json.h"
#include "codecs/png.h"
#include "codecs/sniff.h"
#include "loader/values/text.h"

namespace sureload {
namespace {

template <typename T>
Examination VerdictOf(const Result<T>& result) {
  if (result.ok()) return {true};
  Fault fault = result.fault();
  if (fault.reason == Reason::kUnsupported || fault.reason == Reason::kTooLarge) return {};
  fault.remains.reset();
  return {true, fault};
}

Examination ExamineJpeg(Bytes bytes) {
  // Damage shows in the entropy-coded data, which even the smallest decode reads in full.
  const auto part = DecodeJpegPart(bytes, {Color::kStored},
                                   [](const Shape&) { return JpegRequest{8, {0, 0, 1, 1}}; });
  // Only a decode of every row can say at which the damage began.
  return part.ok() ? VerdictOf(part) : VerdictOf(DecodeJpeg(bytes, {Color::kStored}));
}

bool IsBlank(Bytes bytes) {
  return AsText(bytes).find_first_not_of('\0') == std::string_view::npos;
}

}  // namespace

Examination Examine(const Array& file, std::string_view path) {
  const Bytes bytes = file.bytes();
  if (auto fault = FindPointer(bytes)) return {true, fault};
  if (NamesRawFile(path)) return {};
  const Kind kind = Sniff(bytes);
  if (IsCompressed(kind) && NamesCompressedFile(path)) {
    const std::string_view inner = WithoutCompression(path);
    if (!NamesDecodableFile(inner) && !NamesStructuredFile(inner)) return {};
    const auto plain = Unwrap(file, {});
    return plain.ok() ? Examine(plain.value(), inner) : VerdictOf(plain);
  }
  // Raw values may begin with a signature as short as these.
  const bool promised = NamesDecodableFile(path) || EndingOf(path).empty();
  const std::string_view tag = AsText(bytes).substr(std::min<std::size_t>(6, bytes.size()), 4);
  if (kind == Kind::kJpeg && (promised || tag == "JFIF" || tag == "Exif"))
    return ExamineJpeg(bytes);
  if (kind == Kind::kPng) return VerdictOf(DecodePng(bytes, PngExpansion::kNone, {}));
  if (kind == Kind::kWebp || (promised && (kind == Kind::kBmp || kind == Kind::kPnm)))
    return VerdictOf(ReadImageHeader(kind, bytes));
  Probe probe(bytes);
  Examination examination = ExamineStructure(probe, path);
  if (!examination.known && NamesDecodableFile(path) && (IsBlank(bytes) || FindPlaceholder(bytes)))
    return {true, DescribeWrongFile(bytes, "")};
  return examination;
}

Examination ExamineSuspect(const Array& file, std::string_view path) {
  Examination quick = Examine(file, path);
  const Kind kind = Sniff(file.bytes());
  // Our TIFF decoder refuses too many valid files for its word to count.
  if (quick.fault || kind == Kind::kJpeg || kind == Kind::kPng || kind == Kind::kTiff) return quick;
  if (EndingOf(path) == "json" && file.size() <= Limits().decoded_bytes / 16) {
    Examination json = VerdictOf(DecodeJson(file.text(), "", DType::kText));
    // Other dialects and encodings go by this name too, so only a cut is sure.
    const bool sure = !json.fault || json.fault->reason == Reason::kTruncated || file.size() == 0;
    return sure ? json : quick;
  }
  const auto arrays = DecodeUnknown(file, path, {});
  // NumPy's reader takes archives with members of any kind, and bytes after an array.
  const bool tolerated =
      !arrays.ok() && quick.known &&
      (arrays.fault().reason == Reason::kWrongFormat || arrays.fault().reason == Reason::kSuspect);
  if (!tolerated && (!arrays.ok() || arrays.value())) return VerdictOf(arrays);
  return quick;
}

}  // namespace sureload
