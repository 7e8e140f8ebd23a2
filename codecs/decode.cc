#include "codecs/decode.h"

#include <fmt/core.h>

#include "codecs/compression.h"
#include "codecs/exif.h"
#include "codecs/file_name.h"
#include "codecs/registry.h"
#include "codecs/structure.h"
#include "codecs/wrong_file.h"
#include "values/elements.h"
#include "values/text.h"

namespace sureload {
namespace {

// Enough for the signature of any codec that gathers.
constexpr std::uint64_t kSignatureBytes = 64;

// The codec that the spec or the name picks, whatever the content.
const FileCodec* PresetCodec(const DecodeRequest& request) {
  if (const FileCodec* codec = CodecOf(request.field().format)) return codec;
  return CodecByNameAlone(request.path);
}

const FileCodec* GatheringCodec(FileBytes& file, const DecodeRequest& request) {
  if (request.field().codec || request.field().pages || PresetCodec(request) != nullptr)
    return nullptr;
  const FileCodec* codec = Sniff(file.Range(0, kSignatureBytes).bytes());
  return codec != nullptr && codec->gather != nullptr ? codec : nullptr;
}

void AddImageTraits(const FileCodec& codec, Bytes file, Traits& traits) {
  if (!codec.image) return;
  traits.picture = true;
  traits.lossy = codec.image->lossy;
  if (codec.image->find_exif != nullptr) traits.orientation = ReadOrientation(codec, file);
}

// Formats with no signature are chosen in the spec.
std::string_view AdviceFor(std::string_view path, Bytes bytes) {
  const std::string ending = EndingOf(WithoutCompression(path));
  if (ListsWord("bin raw", ending)) return "raw values need `format: raw` and a `dtype`";
  if (ValidUtf8Length(AsText(bytes)) < bytes.size()) return {};
  if (ending == "json") return "JSON needs `format: json`";
  return ListsWord("txt csv tsv", ending) ? "text needs `format: text` or `format: table`" : "";
}

Fault DescribeUndecoded(Bytes bytes, std::string_view path) {
  Fault fault = DescribeWrongFile(bytes, "an image, npy or other file that we decode");
  if (AllZeros(AsText(bytes)) || FindPlaceholder(bytes)) return fault;
  Probe probe(bytes);
  if (const auto cut = ExamineStructure(probe, WithoutCompression(path)).fault) return *cut;
  const std::string_view advice = AdviceFor(path, bytes);
  if (advice.empty() || fault.reason == Reason::kUnsupported) return fault;
  return {Reason::kUnsupported, fmt::format("has no signature to go by; {}", advice)};
}

// What the field asks for that the file's codec would pass over.
std::optional<Fault> FindUnheeded(const FileCodec& codec, const Field& field,
                                  const Result<Array>& array) {
  if (!field.key.empty() && !ListsWord(codec.options, "key")) {
    return Fault{
        Reason::kMissing,
        fmt::format("is a {} file, which holds one array and so no \"{}\"; leave `key` out",
                    codec.name, field.key)};
  }
  const bool converts = field.color != Color::kRgb && field.color != Color::kStored;
  if (converts && !ListsWord(codec.options, "color") && array.ok() &&
      array.value().shape().size() > 2) {
    return Fault{
        Reason::kUnsupported,
        fmt::format("is a {} file, whose values come as stored; leave `color` out", codec.name)};
  }
  return std::nullopt;
}

// Runs a codec that the content or the name has picked, so the spec could not be held to its
// options.
Decoded RunCodec(const FileCodec& codec, FileBytes& file, const DecodeRequest& request) {
  const Limits limits = LimitsForFile(request.limits, file.size());
  Decoded decoded = codec.decode(file, {request.path, request.fields, limits, request.every_key});
  for (NamedArray& named : decoded.arrays) {
    if (!named.array.ok() && named.array.fault().reason == Reason::kTooLarge &&
        limits.decoded_bytes < request.limits.decoded_bytes &&
        named.array.fault().message.find("decoded_bytes") != std::string::npos)
      named.array.fault().message +=
          fmt::format(" (a file of only {} may use just a part of that)", ByteCount(file.size()));
  }
  for (std::size_t i = 0; i < request.fields.size() && !request.every_key; ++i) {
    auto fault = FindUnheeded(codec, *request.fields[i], decoded.For(i));
    if (!fault) continue;
    decoded.arrays.resize(request.fields.size(), NamedArray(decoded.arrays[0]));
    decoded.arrays[i] = {request.fields[i]->key, std::move(*fault)};
  }
  return decoded;
}

}  // namespace

Decoded DecodeByContent(FileBytes& file, const DecodeRequest& request) {
  const Array whole = file.Whole();
  const FileCodec* codec = Sniff(whole.bytes());
  if (codec == nullptr) return Decoded::Only(DescribeUndecoded(whole.bytes(), request.path));
  const std::optional<std::int64_t>& pages = request.field().pages;
  if (pages && !ListsWord(codec->options, "pages") && !(codec->image && pages == 0)) {
    return Decoded::Only(Fault{Reason::kUnsupported,
                               fmt::format("is a {} file, {}", codec->name,
                                           codec->image ? "of which only `pages: 0` can be read"
                                                        : "which `pages` does not apply to")});
  }
  Decoded decoded = RunCodec(*codec, file, request);
  AddImageTraits(*codec, whole.bytes(), decoded.traits);
  return decoded;
}

Traits PeekTraits(Bytes file) {
  Traits traits;
  if (const FileCodec* codec = Sniff(file)) AddImageTraits(*codec, file, traits);
  return traits;
}

Decoded Decode(FileBytes& file, const DecodeRequest& request) {
  // This comes first, so that a file with two signatures decodes alike whole and in ranges.
  if (const FileCodec* codec = GatheringCodec(file, request))
    return RunCodec(*codec, file, request);
  const Array stored = file.Whole();
  if (const Codec& own = request.field().codec)
    return Decoded::Only(own(stored.bytes(), request.limits), Scrutiny::kNone);
  const FileCodec* codec = PresetCodec(request);
  const auto decode = [codec](FileBytes& content, const DecodeRequest& asked) {
    if (codec == nullptr) return DecodeByContent(content, asked);
    return codec->format == Format::kAuto ? RunCodec(*codec, content, asked)
                                          : codec->decode(content, asked);
  };
  const bool opaque = codec != nullptr && codec->opaque;
  if (opaque && !NamesCompressedFile(request.path)) return decode(file, request);
  if (CompressionOf(stored.bytes()) == Compression::kNone) {
    return opaque ? Decoded::Only(DescribeWrongFile(stored.bytes(), "zstd or gzip data"))
                  : decode(file, request);
  }
  const Result<Array> plain = Unwrap(stored, request.limits);
  if (!plain.ok()) return Decoded::Only(plain);
  FileBytes content(plain.value());
  return decode(content, request);
}

Result<Array> Decode(const Array& file, std::string_view path, const Field& field,
                     const Limits& limits) {
  FileBytes bytes(file);
  const Field* const fields = &field;
  return Decode(bytes, {path, {&fields, 1}, limits}).For(0);
}

Decoded DecodeEveryKey(const Array& file, const Limits& limits) {
  FileBytes bytes(file);
  const Field stored{.color = Color::kStored};
  const Field* const fields = &stored;
  return Decode(bytes, {"", {&fields, 1}, limits, true});
}

bool Gather(FileBytes& file, const DecodeRequest& request) {
  const FileCodec* codec = GatheringCodec(file, request);
  if (codec != nullptr) codec->gather(file, request);
  return codec != nullptr;
}

std::optional<ImagePart> DecodePart(Bytes file, const Field& field, const Limits& limits,
                                    const std::function<PartRequest(const Shape&)>& choose) {
  if (field.format != Format::kAuto || field.codec || field.exif == Exif::kApply ||
      field.pages.value_or(0) != 0 || !field.key.empty())
    return std::nullopt;
  const FileCodec* codec = Sniff(file);
  if (codec == nullptr || !codec->image || codec->image->decode_part == nullptr)
    return std::nullopt;
  Result<ImagePart> part =
      codec->image->decode_part(file, {field.color, LimitsForFile(limits, file.size())}, choose);
  return part.ok() ? std::optional(std::move(part.value())) : std::nullopt;
}

bool CanSeek(Bytes file) {
  const FileCodec* codec = Sniff(file);
  return codec != nullptr && codec->image && codec->image->make_seek_table != nullptr;
}

std::string MakeSeekTable(Bytes file, std::size_t room) {
  return CanSeek(file) ? Sniff(file)->image->make_seek_table(file, room) : "";
}

Decoding::Decoding(const Field& field) {
  const FileCodec* codec = CodecOf(field.format);
  if (codec == nullptr) return;
  if (codec->empty != nullptr) empty = codec->empty(field);
  in_place = codec->in_place && !field.codec;
  needs_rows = ListsWord(codec->options, "allow_empty") && !field.allow_empty;
}

bool LacksWidth(const Field& field, const Shape& shape) {
  return shape == Shape{0} || (field.format == Format::kTable && shape == Shape{0, 0});
}

bool Decoding::gives_text() const { return empty && IsText(empty->dtype()); }

}  // namespace sureload
