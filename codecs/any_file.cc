#include "codecs/any_file.h"

#include "codecs/compression.h"
#include "codecs/decode.h"
#include "codecs/file_name.h"
#include "codecs/registry.h"
#include "codecs/structure.h"

namespace sureload {

Decoded DecodeAnyFile(FileBytes& file, const DecodeRequest& request) {
  const bool promised = NamesDecodableFile(request.path);
  if (NamesRawFile(request.path)) return {.scrutiny = Scrutiny::kNone};
  const Result<Array> plain = Unwrap(file.Whole(), request.limits);
  if (!plain.ok()) {
    if (!promised && plain.fault().reason == Reason::kTooLarge)
      return {.scrutiny = Scrutiny::kNone};
    return Decoded::Only(plain);
  }
  // A signature that other kinds of file share promises no arrays.
  const FileCodec* codec = Sniff(plain.value().bytes());
  if (promised || (codec != nullptr && codec->decode != nullptr && codec->other_endings.empty())) {
    FileBytes content(plain.value());
    return DecodeByContent(content, {request.path, request.fields, request.limits, true});
  }
  Probe probe(plain.value().bytes());
  const Examination structure = ExamineStructure(probe, WithoutCompression(request.path));
  if (structure.fault) return Decoded::Only(*structure.fault);
  return {.scrutiny = structure.known ? Scrutiny::kStructure : Scrutiny::kNone};
}

Decoded DecodeAnyFile(const Array& file, std::string_view path) {
  FileBytes bytes(file);
  const Field plain;
  const Field* const fields = &plain;
  return DecodeAnyFile(bytes, {path, {&fields, 1}, {}});
}

}  // namespace sureload
