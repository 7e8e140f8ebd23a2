#include "codecs/examine.h"

#include "codecs/any_file.h"
#include "codecs/compression.h"
#include "codecs/failed_download.h"
#include "codecs/file_name.h"
#include "codecs/registry.h"

namespace sureload {
namespace {

// The codec with a word of its own on a suspect: by content, or else the one for the name's format.
const FileCodec* JudgeOfSuspect(Bytes bytes, std::string_view path) {
  const FileCodec* sniffed = Sniff(bytes);
  if (sniffed != nullptr && sniffed->examine_suspect != nullptr) return sniffed;
  const FileCodec* named = CodecNamedBy(path);
  return named != nullptr && named->matches == nullptr && named->examine_suspect != nullptr
             ? named
             : nullptr;
}

}  // namespace

Examination Examine(const Array& file, std::string_view path) {
  const Bytes bytes = file.bytes();
  Probe probe(bytes);
  if (auto fault = FindFailedDownload(probe, path)) return {true, fault};
  if (NamesRawFile(path)) return {};
  if (CompressionOf(bytes) != Compression::kNone && NamesCompressedFile(path)) {
    const std::string_view inner = WithoutCompression(path);
    if (!NamesDecodableFile(inner) && !NamesStructuredFile(inner)) return {};
    const auto plain = Unwrap(file, {});
    return plain.ok() ? Examine(plain.value(), inner) : Examination::Of(plain);
  }
  const bool promised = NamesDecodableFile(path);
  if (const FileCodec* codec = Sniff(bytes); codec != nullptr && codec->examine != nullptr) {
    Examination verdict = codec->examine(bytes, promised || EndingOf(path).empty());
    if (verdict.known) return verdict;
  }
  return ExamineStructure(probe, path);
}

Examination ExamineValues(const Array& file, std::string_view path, const Examination& quick) {
  const FileCodec* codec = Sniff(file.bytes());
  if (codec != nullptr && codec->examine_suspect != nullptr) return quick;
  const Decoded decoded = DecodeAnyFile(file, path);
  const Fault* fault = decoded.FirstFault();
  if (fault == nullptr) return decoded.scrutiny == Scrutiny::kNone ? quick : Examination{true};
  // The sample's library may know a format that we do not, and NumPy takes bytes after an array.
  if (fault->reason == Reason::kWrongFormat ||
      (fault->reason == Reason::kSuspect && codec == &kNpyCodec))
    return quick;
  const Examination verdict = Examination::Of<Array>(*fault);
  return verdict.fault ? verdict : quick;
}

Examination ExamineSuspect(const Array& file, std::string_view path) {
  Examination quick = Examine(file, path);
  if (quick.fault) return quick;
  if (const FileCodec* codec = JudgeOfSuspect(file.bytes(), path)) {
    Examination verdict = codec->examine_suspect(file.bytes());
    return verdict.known ? verdict : quick;
  }
  const Decoded decoded = DecodeAnyFile(file, path);
  const Fault* fault = decoded.FirstFault();
  if (fault == nullptr) return decoded.scrutiny == Scrutiny::kNone ? quick : Examination{true};
  // NumPy's reader takes archives with members of any kind, and bytes after an array.
  const bool tolerated =
      quick.known && (fault->reason == Reason::kWrongFormat || fault->reason == Reason::kSuspect);
  return tolerated ? quick : Examination::Of<Array>(*fault);
}

}  // namespace sureload
