#include "codecs/any_file.h"

#include "codecs/compression.h"
#include "codecs/decode.h"
#include "codecs/failed_download.h"
#include "codecs/file_name.h"
#include "codecs/registry.h"
#include "codecs/structure.h"
#include "os/optional_library.h"

namespace sureload {
namespace {

// Nothing if the lack of a library, or of our means, is all that stands in the way.
std::optional<Decoded> DecodeIfAble(const Array& file, const DecodeRequest& request,
                                    bool promised) {
  FileBytes content(file);
  try {
    Decoded decoded =
        DecodeByContent(content, {request.path, request.fields, request.limits, true});
    const Fault* fault = decoded.FirstFault();
    if (promised || fault == nullptr ||
        (fault->reason != Reason::kUnsupported && fault->reason != Reason::kTooLarge))
      return decoded;
    return std::nullopt;
  } catch (const MissingLibrary&) {
    return std::nullopt;
  }
}

}  // namespace

Decoded DecodeAnyFile(FileBytes& file, const DecodeRequest& request) {
  const bool promised = NamesDecodableFile(request.path);
  const Array stored = file.Whole();
  Probe start(stored.bytes());
  if (auto fault = FindFailedDownload(start, request.path)) return Decoded::Only(*fault);
  if (NamesRawFile(request.path)) return {.scrutiny = Scrutiny::kNone};
  const Result<Array> plain = Unwrap(stored, request.limits);
  if (!plain.ok()) {
    // Containers, such as Zarr's shards, may begin with frames and end with an index of them.
    const bool container = plain.fault().range && !NamesCompressedFile(request.path);
    if (!promised && (container || plain.fault().reason == Reason::kTooLarge))
      return {.scrutiny = Scrutiny::kNone};
    return Decoded::Only(plain);
  }
  const FileCodec* codec = Sniff(plain.value().bytes());
  const bool loose = codec != nullptr && codec->loose;
  // A signature that other kinds of file share promises no arrays.
  if (!loose && (promised || (codec != nullptr && codec->other_endings.empty()))) {
    if (auto decoded = DecodeIfAble(plain.value(), request, promised)) return *decoded;
  }
  Probe probe(plain.value().bytes());
  const Examination structure = ExamineStructure(probe, WithoutCompression(request.path));
  if (structure.fault) return Decoded::Only(*structure.fault);
  if (loose && (structure.known || promised)) {
    if (auto decoded = DecodeIfAble(plain.value(), request, promised)) return *decoded;
  }
  return {.scrutiny = structure.known ? Scrutiny::kStructure : Scrutiny::kNone};
}

Decoded DecodeAnyFile(const Array& file, std::string_view path) {
  FileBytes bytes(file);
  const Field plain;
  const Field* const fields = &plain;
  return DecodeAnyFile(bytes, {path, {&fields, 1}, {}});
}

}  // namespace sureload
