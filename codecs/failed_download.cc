#include "codecs/failed_download.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <string>

#include "codecs/file_name.h"
#include "codecs/registry.h"
#include "codecs/wrong_file.h"
#include "values/text.h"

namespace sureload {
namespace {

// Besides the codecs' own endings. Files of these formats begin with a header.
constexpr std::string_view kEndingsWithHeader =
    "3gp avi flv m2ts mkv mpeg mpg ogv webm wmv "
    "aac aif aiff amr mid midi mp3 sph wma "
    "cr2 dds dng hdr heic heif ico jxl ndpi nef pam psd qoi svs tga "
    "arrow avro feather orc tfrecord tfrecords "
    "ckpt gguf joblib onnx pickle pkl pt pth "
    "bag e57 fits glb gltf grib grib2 hdf mat mcap mha mhd nc nrrd off stl "
    "7z bz2 gz lz4 rar tar tgz xz zst "
    "docx epub geojson ipynb pdf pptx xls xlsx";
// Text that may have no lines.
constexpr std::string_view kEndingsOfLines = "csv jsonl ndjson obj srt toml tsv txt vtt yaml yml";
constexpr std::string_view kEndingsOfJson = "geojson gltf ipynb json";
constexpr std::string_view kEndingsOfXml = "gpx kml svg urdf xml";

// Whether it is a line of text, or a small JSON object, in the words with which servers refuse.
bool IsErrorReply(std::string_view bytes) {
  constexpr std::array kWords = {"error",        "not found",         "denied",     "forbidden",
                                 "unauthorized", "too many requests", "expired",    "exceeded",
                                 "invalid ",     "restricted",        "unavailable"};
  if (bytes.size() > 1024) return false;
  const std::string text = Lower(Trim(bytes));
  const auto printable = [](char c) {
    return (c >= ' ' && c <= '~') || c == '\n' || c == '\r' || c == '\t';
  };
  return std::ranges::all_of(text, printable) &&
         (text.starts_with('{') || text.find('\n') == std::string::npos) &&
         std::ranges::any_of(
             kWords, [&](const char* word) { return text.find(word) != std::string::npos; });
}

}  // namespace

std::optional<Fault> FindFailedDownload(Probe& file, std::string_view path) {
  constexpr std::uint64_t kMostZeros = 1 << 20;
  // TensorFlow numbers its shards after the ending, as in x.tfrecord-00001-of-00008.
  const std::string whole_ending = EndingOf(path);
  const std::string ending = whole_ending.substr(0, whole_ending.find('-'));
  const bool lines = ListsWord(kEndingsOfLines, ending);
  const bool xml = ListsWord(kEndingsOfXml, ending);
  const bool promised =
      lines || xml || ListsWord(kEndingsWithHeader, ending) || CodecNamedBy(path) != nullptr;
  std::string_view start = file.Peek(0, 4096);
  if (promised && AllZeros(start)) start = file.Peek(0, kMostZeros);
  const Bytes bytes = std::as_bytes(std::span(start));
  if (auto fault = FindPointer(bytes)) return fault;
  // Raw values may be none, or all zero.
  if (NamesRawFile(path)) return FindPlaceholder(bytes);
  if (!promised || (lines && start.empty())) return std::nullopt;
  if (AllZeros(start)) {
    return start.size() == file.size()
               ? DescribeWrongFile(bytes, "")
               : Fault{Reason::kWrongFormat, "is all zeros for its first MiB"};
  }
  if (ending == "txt" && IsHtmlPage(start))
    return Doubt("is an HTML page, as a failed download leaves");
  if (!lines && !xml && !ListsWord(kEndingsOfJson, ending) && IsErrorReply(start))
    return Fault{
        Reason::kWrongFormat,
        fmt::format("is a server's reply, not data: \"{:.80}\"; download it again", Trim(start))};
  const bool refusal = start.find("<Error><Code>") != std::string_view::npos;
  return (xml || ending == "txt") && !IsHtmlPage(start) && !refusal ? std::nullopt
                                                                    : FindPlaceholder(bytes);
}

}  // namespace sureload
