#include "codecs/sniff.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "codecs/byte_view.h"
#include "loader/values/text.h"

namespace sureload {
namespace {

using namespace std::string_view_literals;

std::string Opening(std::string_view text) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  text = Trim(text.substr(0, 128));
  return text.starts_with('<') ? Lower(text) : "";
}

bool IsBmp(Bytes bytes) {
  constexpr std::array<std::int64_t, 7> kHeaderSizes = {12, 40, 52, 56, 64, 108, 124};
  return AsText(bytes).starts_with("BM") &&
         std::ranges::count(kHeaderSizes, ByteView{bytes}.U32(14)) > 0;
}

// Two letters are weak evidence: KITTI's calibration files begin "P0:".
bool IsPnm(std::string_view text) {
  if (text.size() < 4 || text[0] != 'P' || text[1] < '1' || text[1] > '6') return false;
  const std::size_t next = text.find_first_not_of(" \t\r\n", 2);
  if (next == 2 || next == std::string_view::npos) return false;
  if (text[next] == '#') return true;
  const std::size_t end = text.find_first_not_of("0123456789", next);
  return end != next && end < text.size() && " \t\r\n"sv.find(text[end]) != std::string_view::npos;
}

}  // namespace

Kind Sniff(Bytes bytes) {
  const std::string_view text = AsText(bytes);
  if (text.starts_with("\xff\xd8\xff")) return Kind::kJpeg;
  if (text.starts_with("\x89PNG\r\n\x1a\n")) return Kind::kPng;
  if (text.starts_with("\x93NUMPY")) return Kind::kNpy;
  if (text.starts_with("PK\3\4") || text.starts_with("PK\5\6")) return Kind::kZip;
  const bool skippable_frame = (ByteView{bytes}.U32(0) & ~0xf) == 0x184d2a50;
  if (text.starts_with("\x28\xb5\x2f\xfd") || skippable_frame) return Kind::kZstd;
  if (text.starts_with("\x1f\x8b\x08")) return Kind::kGzip;
  if (text.size() >= 12 && text.starts_with("RIFF") && text.substr(8, 4) == "WEBP")
    return Kind::kWebp;
  for (const std::string_view magic : {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}) {
    if (text.starts_with(magic)) return Kind::kTiff;
  }
  if (IsBmp(bytes)) return Kind::kBmp;
  return IsPnm(text) ? Kind::kPnm : Kind::kUnknown;
}

std::string_view Name(Kind kind) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"unknown", "JPEG", "PNG", "WebP", "TIFF", "BMP", "PNM", "npy", "zip", "zstd", "gzip"});
  return kNames.at(static_cast<std::size_t>(kind));
}

std::string EndingOf(std::string_view path) {
  const std::size_t mark = path.find_last_of("./");
  return mark == std::string_view::npos || path[mark] == '/' ? "" : Lower(path.substr(mark + 1));
}

bool NamesCompressedFile(std::string_view path) {
  const std::string ending = EndingOf(path);
  return ending == "gz" || ending == "zst";
}

bool NamesRawFile(std::string_view path) {
  const std::string ending = EndingOf(path);
  return ending == "bin" || ending == "raw";
}

std::string_view WithoutCompression(std::string_view path) {
  return NamesCompressedFile(path) ? path.substr(0, path.rfind('.')) : path;
}

bool NamesClassLabel(std::string_view path) { return EndingOf(WithoutCompression(path)) == "cls"; }

bool NamesDecodableFile(std::string_view path) {
  constexpr auto kEndings =
      std::to_array<std::string_view>({"jpg", "jpeg", "jpe", "jfif", "png", "webp", "tif", "tiff",
                                       "bmp", "pbm", "pgm", "ppm", "pnm", "npy", "npz"});
  return std::ranges::count(kEndings, EndingOf(WithoutCompression(path))) > 0;
}

std::optional<Fault> FindPointer(Bytes bytes) {
  if (bytes.size() > 1024 || !AsText(bytes).starts_with("version https://git-lfs"))
    return std::nullopt;
  return Fault{Reason::kWrongFormat, "is a Git LFS pointer, not data; run `git lfs pull`"};
}

bool IsHtmlPage(std::string_view text) {
  const std::string start = Opening(text);
  return start.starts_with("<!doctype html") || start.starts_with("<html") ||
         start.starts_with("<head>");
}

std::optional<Fault> FindPlaceholder(Bytes bytes) {
  if (IsHtmlPage(AsText(bytes))) {
    return Fault{Reason::kWrongFormat, "is an HTML page, not data; download it again"};
  }
  if (Opening(AsText(bytes)).starts_with("<?xml")) {
    return Fault{Reason::kWrongFormat, "is an XML document, perhaps a server's error reply"};
  }
  return FindPointer(bytes);
}

Fault DescribeWrongFile(Bytes bytes, std::string_view wanted) {
  if (bytes.empty()) return {Reason::kEmpty, "is empty (0 bytes)"};
  if (auto fault = FindPlaceholder(bytes)) return *fault;
  const std::string_view text = AsText(bytes);
  if (text.find_first_not_of('\0') == std::string_view::npos) {
    return {Reason::kWrongFormat,
            fmt::format("is all zeros ({}); it was allocated but never written",
                        ByteCount(text.size()))};
  }
  if (const Kind kind = Sniff(bytes); kind != Kind::kUnknown) {
    return {Reason::kWrongFormat, fmt::format("is a {} file, not {}", Name(kind), wanted)};
  }
  if (text.starts_with("GIF8")) return {Reason::kUnsupported, "is a GIF; convert it to PNG"};
  if (text.size() >= 12 && text.substr(4, 4) == "ftyp") {
    return {Reason::kUnsupported, "is a HEIF, AVIF or MP4 file; read it with `format: bytes`"};
  }
  const auto start = std::span(reinterpret_cast<const unsigned char*>(text.data()),
                               std::min<std::size_t>(text.size(), 8));
  return {Reason::kWrongFormat,
          fmt::format("is not {}: it begins with the bytes {:02x}", wanted, fmt::join(start, " "))};
}

}  // namespace sureload
