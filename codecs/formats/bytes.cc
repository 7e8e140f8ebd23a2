#include "codecs/file_name.h"
#include "codecs/registry.h"
#include "codecs/structure.h"
#include "codecs/wrong_file.h"

namespace sureload {
namespace {

// Someone else decodes these, but a cut shows here, where the file's name is still known.
Decoded DecodeBytes(FileBytes& file, const DecodeRequest& request) {
  const Array whole = file.Whole();
  if (auto fault = FindPointer(whole.bytes())) return Decoded::Only(*fault);
  Probe probe(whole.bytes());
  auto fault = ExamineStructure(probe, WithoutCompression(request.path)).fault;
  if (!fault) return Decoded::Only(whole, Scrutiny::kNone);
  fault->remains = whole;
  return Decoded::Only(*fault);
}

}  // namespace

constexpr FileCodec kBytesCodec = {
    .name = "bytes",
    .format = Format::kBytes,
    .empty = [](const Field&) { return Array(); },
    .opaque = true,
    .decode = DecodeBytes,
};

}  // namespace sureload
