#include "codecs/decode.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "codecs/compression.h"
#include "codecs/image_header.h"
#include "codecs/jpeg.h"
#include "codecs/json.h"
#include "codecs/npy.h"
#include "codecs/npz.h"
#include "codecs/opencv_image.h"
#include "codecs/pixels.h"
#include "codecs/png.h"
#include "codecs/sniff.h"
#include "codecs/structure/structure.h"
#include "loader/values/text.h"

namespace sureload {
namespace {

constexpr std::string_view kKnownFormats = "an image, npy or npz file";

Result<Array> DecodeImage(Kind kind, Bytes bytes, const Field& field, const Limits& limits) {
  const ImageOptions options{field.color, limits};
  const auto expansion =
      field.color == Color::kStored ? PngExpansion::kNone : PngExpansion::kColors;
  Result<Array> result = kind == Kind::kJpeg  ? DecodeJpeg(bytes, options)
                         : kind == Kind::kPng ? DecodePng(bytes, expansion, limits)
                                              : DecodeWithOpenCv(kind, bytes, options);
  if (!result.ok() && !result.fault().remains) return result;
  Array& image = result.ok() ? result.value() : *result.fault().remains;
  if (kind != Kind::kJpeg) image = ConvertColor(image, field.color);
  if (field.exif == Exif::kApply) image = Orient(image, ReadOrientation(kind, bytes));
  return result;
}

Result<Array> DecodeRaw(const Array& file, const Field& field) {
  if (auto fault = FindPlaceholder(file.bytes())) return *fault;
  if (file.size() == 0 && !field.allow_empty) {
    return Fault{.reason = Reason::kEmpty,
                 .message = "is empty (0 bytes); set `allow_empty: true` if no rows is valid",
                 .remains = Array(field.dtype.value_or(DType::kUint8),
                                  field.columns ? Shape{0, *field.columns} : Shape{0})};
  }
  const DType dtype = field.dtype.value_or(DType::kUint8);
  const std::size_t item = SizeOf(dtype);
  if (file.size() % item != 0) {
    return Fault{Reason::kTruncated, fmt::format("{} bytes are no whole number of {} values",
                                                 file.size(), Name(dtype))};
  }
  const auto count = static_cast<std::int64_t>(file.size() / item);
  if (!field.columns) return file.View(dtype, {count});
  if (count % *field.columns == 0)
    return file.View(dtype, {count / *field.columns, *field.columns});
  std::vector<int> widths;
  for (int width = 2; width <= 16; ++width) {
    if (count % width == 0) widths.push_back(width);
  }
  return Fault{
      Reason::kShape,
      fmt::format(
          "{} {} values are no whole number of rows of {}: the file is cut short{}", count,
          Name(dtype), *field.columns,
          widths.empty() ? "" : fmt::format(", or has {} columns", fmt::join(widths, " or "))),
      fmt::format("a multiple of {} values", *field.columns), std::to_string(count)};
}

Result<Array> DecodeText(const Array& file, std::string_view path) {
  if (auto fault = FindPointer(file.bytes())) return *fault;
  const auto text = ToUtf8(file.text());
  if (!text) return Fault{Reason::kCorrupt, "text is not valid UTF-16"};
  const std::size_t valid = std::min(ValidUtf8Length(*text), text->find('\0'));
  if (valid == text->size()) {
    const std::string name = Lower(path);
    const bool promises_plain =
        name.ends_with(".txt") || name.ends_with(".csv") || name.ends_with(".tsv");
    if (!promises_plain || !IsHtmlPage(*text)) return TextArray(*text);
    return Fault{.reason = Reason::kSuspect,
                 .message =
                     "is an HTML page, as a failed download leaves; if that is meant, add the rule "
                     "{reason: suspect, action: keep}",
                 .remains = TextArray(*text)};
  }
  if (valid == 0) return DescribeWrongFile(file.bytes(), "UTF-8 text");
  return Fault{
      Reason::kCorrupt,
      fmt::format("is not UTF-8 text from byte {} on; for another encoding use `format: bytes`",
                  valid)};
}

Result<Array> DecodeLabel(const Array& file) {
  const auto number = ParseInteger(Trim(file.text()));
  if (!number) return DescribeWrongFile(file.bytes(), "a class index in digits");
  Array label(DType::kInt64, {});
  label.values<std::int64_t>()[0] = *number;
  return label;
}

// Someone else decodes these, but a cut shows here, where the file's name is still known.
Result<Array> DecodeBytes(const Array& file, std::string_view path) {
  if (auto fault = FindPointer(file.bytes())) return *fault;
  Probe probe(file.bytes());
  auto fault = ExamineStructure(probe, WithoutCompression(path)).fault;
  if (!fault) return file;
  fault->remains = file;
  return *fault;
}

Result<Array> DecodeByContent(const Array& file, const Field& field, const Limits& limits) {
  const Kind kind = Sniff(file.bytes());
  if (Probe probe(file.bytes()); kind == Kind::kTiff) {
    if (auto fault = ExamineStructure(probe, "").fault) return *fault;
  }
  if (IsImage(kind)) return DecodeImage(kind, file.bytes(), field, limits);
  if (kind == Kind::kNpy) return DecodeNpy(file, limits);
  if (kind == Kind::kZip) return DecodeNpz(file, field.key, limits);
  return DescribeWrongFile(file.bytes(), kKnownFormats);
}

}  // namespace

Result<Array> Unwrap(const Array& file, const Limits& limits) {
  const Kind kind = Sniff(file.bytes());
  if (!IsCompressed(kind)) return file;
  return Decompress(kind, file.bytes(), limits);
}

Result<Array> Decode(const Array& file, std::string_view path, const Field& field,
                     const Limits& limits) {
  if (field.codec) return field.codec(file.bytes(), limits);
  // Raw data can begin with any bytes, so there only the name says that it is compressed.
  const bool opaque = field.format == Format::kRaw || field.format == Format::kBytes;
  if (opaque && NamesCompressedFile(path) && !IsCompressed(Sniff(file.bytes()))) {
    return DescribeWrongFile(file.bytes(), "zstd or gzip data");
  }
  auto plain = opaque && !NamesCompressedFile(path) ? Result<Array>(file) : Unwrap(file, limits);
  if (!plain.ok()) return plain;
  const Array& content = plain.value();
  switch (field.format) {
    case Format::kRaw: return DecodeRaw(content, field);
    case Format::kJson:
      // Its tree takes many times the text's size.
      if (content.size() > limits.decoded_bytes / 16) {
        return Fault{
            Reason::kTooLarge,
            fmt::format(
                "is {} of JSON, over a 16th of limits.decoded_bytes; raise that if it is real",
                ByteCount(content.size()))};
      }
      return DecodeJson(content.text(), field.key, field.dtype);
    case Format::kText: return DecodeText(content, path);
    case Format::kBytes: return DecodeBytes(content, path);
    default:
      return NamesClassLabel(path) ? DecodeLabel(content) : DecodeByContent(content, field, limits);
  }
}

Result<std::optional<std::vector<Array>>> DecodeUnknown(const Array& file, std::string_view path,
                                                        const Limits& limits) {
  using Arrays = std::optional<std::vector<Array>>;
  const bool promised = NamesDecodableFile(path);
  if (NamesRawFile(path)) return Arrays();
  const auto plain = Unwrap(file, limits);
  if (!plain.ok()) {
    if (!promised && plain.fault().reason == Reason::kTooLarge) return Arrays();
    return plain.fault();
  }
  const Kind kind = Sniff(plain.value().bytes());
  if (!promised && !IsImage(kind) && kind != Kind::kNpy) {
    Probe probe(plain.value().bytes());
    const Examination structure = ExamineStructure(probe, WithoutCompression(path));
    if (structure.fault) return *structure.fault;
    return structure.known ? Arrays(std::in_place) : Arrays();
  }
  std::vector<Array> arrays;
  if (kind == Kind::kZip) {
    const auto members = DecodeWholeNpz(plain.value(), limits);
    if (!members.ok()) return members.fault();
    for (const auto& [key, array] : members.value()) arrays.push_back(array);
    return Arrays(arrays);
  }
  auto array = DecodeByContent(plain.value(), {}, limits);
  if (!array.ok()) return array.fault();
  return Arrays({array.value()});
}

}  // namespace sureload
