#include "codecs/structure.h"

#include <string>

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

// A name does not always keep its promise, so other content is no fault unless it is no content.
std::optional<Fault> FindNonsense(Probe& file, const FileCodec& promised) {
  constexpr std::uint64_t kSmallestFile = 8;
  constexpr std::uint64_t kMostZeros = 1 << 20;
  const Bytes start = std::as_bytes(std::span(file.Peek(0, kMostZeros)));
  const bool blank = AsText(start).find_first_not_of('\0') == std::string_view::npos;
  if (file.size() < kSmallestFile || (blank && file.size() == start.size()))
    return DescribeWrongFile(start, "a whole " + std::string(promised.name) + " file");
  if (blank) return Fault{Reason::kWrongFormat, "is all zeros for its first MiB"};
  return FindPlaceholder(start);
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
  if (piece || NamesRawFile(path)) return {};
  for (const FileCodec* codec : AllCodecs()) {
    file.set_big_endian(false);
    if (codec->probe != nullptr && codec->probe(file, codec == promised))
      return {true, file.Verdict(codec->name)};
  }
  if (promised == nullptr) return {};
  auto fault = FindNonsense(file, *promised);
  return {fault.has_value(), std::move(fault)};
}

}  // namespace sureload
