#include "codecs/image_header.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "codecs/byte_view.h"
#include "loader/values/text.h"

namespace sureload {
namespace {

using namespace std::string_view_literals;

// The first value of `tag` in the first directory of a TIFF structure, which EXIF data is too.
std::optional<std::int64_t> FindTiffTag(Bytes bytes, int tag) {
  const ByteView view{bytes, AsText(bytes).starts_with("MM")};
  const bool big = view.U16(2) == 43;
  const int word = big ? 8 : 4;
  const int count_size = big ? 8 : 2;
  const int entry_size = 4 + 2 * word;
  std::uint64_t at = view.Read(word, word);
  std::uint64_t count = view.Read(at, count_size);
  for (at += count_size; count > 0 && view.Has(at, entry_size); --count, at += entry_size) {
    if (view.U16(at) != tag) continue;
    const std::int64_t type = view.U16(at + 2);
    const int size = type == 3 ? 2 : (type == 16 ? 8 : 4);
    std::uint64_t value = at + 4 + word;
    if (view.Read(at + 4, word) > static_cast<std::uint64_t>(word / size))
      value = view.Read(value, word);
    return static_cast<std::int64_t>(std::min<std::uint64_t>(view.Read(value, size), 1ULL << 40));
  }
  return std::nullopt;
}

Fault Truncated(Kind kind, std::uint64_t size, std::uint64_t wanted) {
  return {Reason::kTruncated,
          fmt::format("{} ends after {} of {} bytes", Name(kind), size, wanted)};
}

Result<ImageHeader> ReadWebp(Bytes bytes) {
  const ByteView view{bytes};
  const std::uint64_t wanted = std::max<std::int64_t>(view.U32(4) + 8, 26);
  if (bytes.size() < wanted) return Truncated(Kind::kWebp, bytes.size(), wanted);
  const std::string_view chunk = AsText(bytes).substr(12, 4);
  if (chunk == "VP8X") return ImageHeader{view.U24(27) + 1, view.U24(24) + 1};
  if (chunk == "VP8L") {
    return ImageHeader{((view.U32(21) >> 14) & 0x3fff) + 1, (view.U32(21) & 0x3fff) + 1};
  }
  return ImageHeader{view.U16(28) & 0x3fff, view.U16(26) & 0x3fff};
}

Result<ImageHeader> ReadTiff(Bytes bytes) {
  const auto width = FindTiffTag(bytes, 256);
  const auto height = FindTiffTag(bytes, 257);
  if (!width || !height) return Fault{Reason::kTruncated, "TIFF ends before its image directory"};
  const std::int64_t sample =
      (std::min<std::int64_t>(FindTiffTag(bytes, 258).value_or(1), 64) + 7) / 8;
  const bool palette = FindTiffTag(bytes, 262) == 3;
  const std::int64_t channels =
      std::clamp<std::int64_t>(FindTiffTag(bytes, 277).value_or(1), 3, 64);
  return ImageHeader{*height, *width, static_cast<int>(sample * channels), palette};
}

Result<ImageHeader> ReadBmp(Bytes bytes) {
  const ByteView view{bytes};
  const bool old = view.U32(14) == 12;
  const auto side = [&](int at) {
    return std::abs(std::int64_t{static_cast<std::int32_t>(view.U32(at))});
  };
  const std::int64_t bits = view.U16(old ? 24 : 28);
  const ImageHeader header{old ? view.U16(20) : side(22), old ? view.U16(18) : side(18), 4,
                           bits <= 8};
  const bool run_length = !old && (view.U32(30) == 1 || view.U32(30) == 2);
  const std::uint64_t row = (header.width * std::min<std::int64_t>(bits, 32) + 31) / 32 * 4;
  const std::uint64_t wanted = std::max<std::int64_t>(view.U32(10), 14 + view.U32(14)) +
                               (run_length ? view.U32(34) : row * header.height);
  if (bytes.size() < wanted) return Truncated(Kind::kBmp, bytes.size(), wanted);
  return header;
}

Result<ImageHeader> ReadPnm(Bytes bytes) {
  const std::string_view text = AsText(bytes);
  const bool bitmap = text[1] == '1' || text[1] == '4';
  std::array<std::int64_t, 3> numbers = {0, 0, 1};
  std::size_t at = 2;
  for (std::size_t i = 0; i < (bitmap ? 2U : 3U); ++i) {
    at = text.find_first_not_of(" \t\r\n", at);
    while (at < text.size() && text[at] == '#') {
      at = text.find_first_not_of(" \t\r\n", text.find_first_of("\r\n", at));
    }
    const std::size_t end = text.find_first_not_of("0123456789", at);
    if (end >= text.size()) return Fault{Reason::kTruncated, "PNM ends inside its header"};
    const auto number = ParseInteger(text.substr(at, end - at));
    if (!number || *number > (1 << 30)) return Fault{Reason::kCorrupt, "PNM header is damaged"};
    numbers.at(i) = *number;
    at = end;
  }
  const auto [width, height, top] = numbers;
  const int sample = top > 255 ? 2 : 1;
  const std::uint64_t row = bitmap ? (width + 7) / 8 : width * sample * (text[1] == '6' ? 3 : 1);
  const std::uint64_t wanted = at + 1 + row * height;
  if (text[1] >= '4' && text.size() < wanted) return Truncated(Kind::kPnm, text.size(), wanted);
  return ImageHeader{height, width, 3 * sample};
}

Bytes FindExif(Kind kind, Bytes bytes) {
  const ByteView view{bytes, kind != Kind::kWebp};
  const auto holds = [&](std::uint64_t at, std::string_view tag) {
    return view.Has(at, tag.size()) && AsText(bytes).substr(at, tag.size()) == tag;
  };
  if (kind == Kind::kJpeg) {
    for (std::uint64_t at = 2; view.U8(at) == 0xff && view.U8(at + 1) != 0xda;
         at += 2 + view.U16(at + 2)) {
      if (view.U8(at + 1) == 0xe1 && holds(at + 4, "Exif\0\0"sv)) return bytes.subspan(at + 10);
    }
  } else if (kind == Kind::kPng) {
    for (std::uint64_t at = 8; view.Has(at, 8); at += 12 + view.U32(at)) {
      if (holds(at + 4, "eXIf")) return bytes.subspan(at + 8);
    }
  } else if (kind == Kind::kWebp) {
    for (std::uint64_t at = 12; view.Has(at, 8); at += 8 + (view.U32(at + 4) + 1) / 2 * 2) {
      if (holds(at, "EXIF")) return bytes.subspan(at + (holds(at + 8, "Exif\0\0"sv) ? 14 : 8));
    }
  }
  return {};
}

}  // namespace

Result<ImageHeader> ReadImageHeader(Kind kind, Bytes bytes) {
  switch (kind) {
    case Kind::kWebp: return ReadWebp(bytes);
    case Kind::kTiff: return ReadTiff(bytes);
    case Kind::kBmp: return ReadBmp(bytes);
    default: return ReadPnm(bytes);
  }
}

int ReadOrientation(Kind kind, Bytes bytes) {
  const std::int64_t orientation = FindTiffTag(FindExif(kind, bytes), 274).value_or(1);
  return orientation >= 1 && orientation <= 8 ? static_cast<int>(orientation) : 1;
}

}  // namespace sureload
