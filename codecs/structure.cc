#include "codecs/structure.h"

#include <string>

#include "codecs/failed_download.h"
#include "codecs/file_name.h"
#include "codecs/registry.h"
#include "codecs/wrong_file.h"
#include "values/text.h"

namespace sureload {
namespace {

const FileCodec* StructureNamedBy(std::string_view path) {
  const FileCodec* codec = CodecNamedBy(path);
  return codec != nullptr && codec->probe != nullptr ? codec : nullptr;
}

}  // namespace

std::optional<Fault> FindBrokenStructure(const FileCodec& codec, Bytes file) {
  Probe probe(file);
  codec.probe(probe, true);
  return probe.Verdict(codec.name);
}

bool NamesStructuredFile(std::string_view path) { return StructureNamedBy(path) != nullptr; }

Examination ExamineStructure(Probe& file, std::string_view path) {
  const FileCodec* promised = StructureNamedBy(path);
  // One piece of a split file, such as x.zip.001, is cut on purpose.
  const bool piece = promised == nullptr && !EndingOf(path).empty() &&
                     NamesStructuredFile(path.substr(0, path.rfind('.')));
  if (piece) return {};
  const bool raw = NamesRawFile(path);
  for (const FileCodec* codec : AllCodecs()) {
    file.set_big_endian(false);
    if (!raw && codec->probe != nullptr && codec->probe(file, codec == promised))
      return {true, file.Verdict(codec->name)};
  }
  constexpr std::uint64_t kSmallestFile = 8;
  auto fault = FindFailedDownload(file, path);
  if (!fault && promised != nullptr && file.size() < kSmallestFile) {
    fault = DescribeWrongFile(std::as_bytes(std::span(file.Peek(0, kSmallestFile))),
                              "a whole " + std::string(promised->name) + " file");
  }
  return {fault.has_value(), std::move(fault)};
}

}  // namespace sureload
