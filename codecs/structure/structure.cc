#include "codecs/structure/structure.h"

#include <algorithm>
#include <array>
#include <string>

#include "codecs/sniff.h"
#include "codecs/structure/formats.h"
#include "loader/values/text.h"

namespace sureload {
namespace {

struct Structure {
  std::string_view name;
  /// Separated by spaces.
  std::string_view endings;
  bool (*probe)(Probe& file, bool named);
};

constexpr auto kStructures = std::to_array<Structure>({
    {"HDF5", "h5 hdf5 he5 h5ad", ProbeHdf5},
    {"LAS", "las laz", ProbeLas},
    {"MP4", "mp4 m4a m4v mov", ProbeMp4},
    {"NIfTI", "nii", ProbeNifti},
    {"npy", "npy", ProbeNpy},
    {"Parquet", "parquet", ProbeParquet},
    {"PLY", "ply", ProbePly},
    {"safetensors", "safetensors", ProbeSafetensors},
    {"TIFF", "tif tiff", ProbeTiff},
    {"WAV", "wav", ProbeWav},
    {"zip", "zip npz pt pth", ProbeZip},
});

const Structure* WithEnding(std::string_view ending) {
  const auto* found = std::ranges::find_if(kStructures, [&](const Structure& structure) {
    return std::ranges::count(Split(structure.endings, ' '), ending) > 0;
  });
  return found == kStructures.end() ? nullptr : found;
}

const Structure* NamedBy(std::string_view path) { return WithEnding(EndingOf(path)); }

// A name does not always keep its promise, so other content is no fault unless it is no content.
std::optional<Fault> FindNonsense(Probe& file, const Structure& promised) {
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

bool NamesStructuredFile(std::string_view path) { return NamedBy(path) != nullptr; }

Examination ExamineStructure(Probe& file, std::string_view path) {
  const Structure* promised = NamedBy(path);
  // One piece of a split file, such as x.zip.001, is cut on purpose.
  const bool piece = promised == nullptr && !EndingOf(path).empty() &&
                     NamesStructuredFile(path.substr(0, path.rfind('.')));
  if (piece || NamesRawFile(path)) return {};
  for (const Structure& structure : kStructures) {
    file.set_big_endian(false);
    if (structure.probe(file, &structure == promised)) return {true, file.Verdict(structure.name)};
  }
  if (promised == nullptr) return {};
  auto fault = FindNonsense(file, *promised);
  return {fault.has_value(), std::move(fault)};
}

}  // namespace sureload
