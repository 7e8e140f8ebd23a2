// An OpenEXR file has a header for each of its parts, a table of its chunks, and the chunks.

#include <fmt/core.h>
#include <fmt/ranges.h>
#include <libdeflate.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "codecs/byte_view.h"
#include "codecs/compression.h"
#include "codecs/pages.h"
#include "codecs/pixels.h"
#include "codecs/registry.h"
#include "codecs/run_plugin.h"
#include "values/text.h"

namespace sureload {
namespace {

constexpr LibraryName kOpenExrLibrary{"openexr", "EXR images need OpenEXR", "libopenexr-dev"};
// By the number of the compression: none, RLE, ZIPS, ZIP, PIZ, PXR24, B44, B44A, DWAA and DWAB.
constexpr std::array<std::int64_t, 10> kRowsInChunk = {1, 1, 1, 16, 32, 16, 32, 32, 32, 256};
enum ExrCompression : std::uint8_t { kExrNone, kExrRle, kExrZips, kExrZip, kExrPiz, kExrDwaa = 8 };
enum ExrType : std::uint8_t { kExrUint, kExrHalf };

struct ExrChunk {
  ByteRange data;
  std::int64_t pixels = 0;
};

struct ExrPart {
  /// Each one's type, by its name.
  std::map<std::string, std::uint64_t> channels;
  Region window;
  /// The data window and the display window, which vouch for each other if they are alike.
  std::set<std::string> windows;
  std::uint64_t compression = 0;
  bool tiled = false;
  /// Of a chunk.
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  /// What it has that we do not decode.
  std::string_view oddity;
  /// Those of the full size, without the smaller copies that a texture has.
  std::vector<ExrChunk> chunks;
};

bool IsExr(Bytes start) { return AsText(start).starts_with("\x76\x2f\x31\x01"); }

std::int64_t SignedAt(Probe& file, std::uint64_t at) {
  return static_cast<std::int32_t>(file.Number(at, 4));
}

std::string TakeExrName(Probe& file, std::uint64_t& at) {
  constexpr std::uint64_t kLongest = 255;
  const std::string_view text = file.Peek(at, kLongest + 1);
  std::string name(text.substr(0, text.find('\0')));
  if (file.Require(at, name.size() + 1) && name.size() > kLongest)
    file.Damaged("a name has no end");
  at += name.size() + 1;
  return name;
}

void ReadExrChannels(Probe& file, std::uint64_t at, ExrPart& part) {
  for (std::string name; !(name = TakeExrName(file, at)).empty() && file.whole(); at += 16) {
    part.channels[name] = file.Number(at, 4);
    if (file.Number(at + 8, 4) != 1 || file.Number(at + 12, 4) != 1)
      part.oddity = "channels at a lower resolution";
  }
}

ExrPart ReadExrHeader(Probe& file, std::uint64_t& at, bool tiled) {
  ExrPart part{.tiled = tiled};
  for (std::string name; !(name = TakeExrName(file, at)).empty() && file.whole();) {
    const std::string type = TakeExrName(file, at);
    const std::uint64_t size = file.Number(at, 4);
    at += 4;
    if (!file.Require(at, size)) break;
    if (name == "channels") ReadExrChannels(file, at, part);
    if (name == "compression") part.compression = file.Number(at, 1);
    if (name == "dataWindow" || name == "displayWindow") part.windows.emplace(file.Peek(at, 16));
    if (name == "dataWindow") {
      part.window = {SignedAt(file, at + 4), SignedAt(file, at),
                     SignedAt(file, at + 12) - SignedAt(file, at + 4) + 1,
                     SignedAt(file, at + 8) - SignedAt(file, at) + 1};
    }
    if (name == "tiles")
      std::tie(part.columns, part.rows) = std::pair(SignedAt(file, at), SignedAt(file, at + 4));
    if (name == "type") part.tiled = file.Holds(at, "tiledimage");
    if (name == "type" && file.Holds(at, "deep")) part.oddity = "several samples in a pixel";
    if (type == "preview" &&
        SaturatedProduct(4 * file.Number(at, 4), file.Number(at + 4, 4)) + 8 != size)
      file.Damaged("its preview has the wrong size");
    at += size;
  }
  if (part.compression >= kRowsInChunk.size()) {
    part.oddity = "a compression that is newer than OpenEXR 3.1; save it with ZIP";
  } else if (!part.tiled) {
    std::tie(part.rows, part.columns) =
        std::pair(kRowsInChunk.at(part.compression), part.window.width);
  }
  if (part.channels.empty() || part.window.height <= 0 || part.window.width <= 0 ||
      (part.oddity.empty() && (part.rows <= 0 || part.columns <= 0)))
    file.Damaged("its header gives no size");
  return part;
}

// A chunk begins with its row, or with its tile's place and level, and then its size.
void ReadExrChunk(Probe& file, std::uint64_t at, ExrPart& part) {
  const std::int64_t top =
      part.tiled ? SignedAt(file, at + 4) * part.rows : SignedAt(file, at) - part.window.top;
  const std::int64_t left = part.tiled ? SignedAt(file, at) * part.columns : 0;
  const bool full_size = !part.tiled || file.Number(at + 8, 8) == 0;
  at += part.tiled ? 16 : 4;
  const ByteRange data{at + 4, file.Number(at, 4)};
  if (!file.Require(data.offset, data.length) || !full_size) return;
  if (top < 0 || left < 0 || top >= part.window.height || left >= part.window.width ||
      data.length == 0)
    return file.Damaged("a chunk is blank, or lies outside the image");
  part.chunks.push_back({data, std::min(part.rows, part.window.height - top) *
                                   std::min(part.columns, part.window.width - left)});
}

std::vector<ExrPart> WalkExr(Probe& file) {
  const bool tiled = (file.Number(4, 4) & 0x200) != 0;
  const bool several = (file.Number(4, 4) & 0x1000) != 0;
  std::vector<ExrPart> parts;
  std::uint64_t at = 8;
  do {
    parts.push_back(ReadExrHeader(file, at, tiled));
  } while (several && file.Number(at, 1) != 0 && file.whole());
  // The table ends where the first chunk begins.
  at += several ? 1 : 0;
  for (std::uint64_t end = at + 8, first = ~std::uint64_t{0}; at < end && file.whole(); at += 8) {
    const std::uint64_t place = file.Number(at, 8);
    if (place < at + 8)
      file.Damaged("its table of chunks is blank, as when its writer was stopped");
    if (!file.whole() || !file.Require(place, 8)) break;
    end = first = std::min(first, place);
    const std::uint64_t owner = several ? file.Number(place, 4) : 0;
    if (owner >= parts.size()) {
      file.Damaged("a chunk belongs to no part");
    } else if (parts[owner].oddity.empty()) {
      ReadExrChunk(file, place + (several ? 4 : 0), parts[owner]);
    }
  }
  for (const ExrPart& part : parts) {
    if (file.whole() && part.oddity.empty() &&
        part.chunks.size() != SaturatedProduct((part.window.height - 1) / part.rows + 1,
                                               (part.window.width - 1) / part.columns + 1))
      file.Damaged("it has more or fewer chunks than its size needs");
  }
  return parts;
}

bool ProbeExr(Probe& file, bool /*named*/) {
  if (!file.Matches(IsExr)) return false;
  WalkExr(file);
  return true;
}

// The Huffman codes in a chunk of PIZ or DWA. They have no checksum, but neither do they repeat the
// code of zeros for long, since they count repeats.
Bytes HuffmanCodesOf(ByteView chunk, std::uint64_t compression) {
  constexpr std::uint64_t kDwaHeader = 88;
  ByteRange codes;
  if (compression == kExrPiz) {
    codes.offset = 8 + std::max<std::int64_t>(chunk.U16(2) - chunk.U16(0) + 1, 0);
    codes.length = chunk.U32(codes.offset - 4);
  } else if (compression >= kExrDwaa && chunk.Read(80, 8) == 0) {
    codes = {kDwaHeader + (chunk.Read(0, 8) < 2 ? 0 : chunk.U16(kDwaHeader)) + chunk.Read(16, 8),
             chunk.Read(24, 8)};
  }
  return chunk.Has(codes.offset, codes.length) ? chunk.bytes.subspan(codes.offset, codes.length)
                                               : Bytes();
}

// How many values the codes stand for. They follow a table of each symbol's length.
std::uint64_t CountHuffmanValues(Bytes codes) {
  constexpr int kLongest = 58;
  constexpr std::uint64_t kLongGap = 63;
  const ByteView view{codes};
  std::uint64_t bit = 160;
  const auto take = [&](int count) {
    std::uint64_t value = 0;
    for (; count > 0; --count, ++bit) value = value << 1 | (view.U8(bit / 8) >> (7 - bit % 8) & 1);
    return value;
  };
  std::array<std::uint64_t, kLongest + 1> symbols{};
  // The last symbol repeats the value before it.
  std::uint64_t repeat_length = 0;
  for (auto symbol = view.U32(0); symbol <= std::min<std::int64_t>(view.U32(4), 1 << 16);
       ++symbol) {
    repeat_length = take(6);
    if (repeat_length <= kLongest) ++symbols.at(repeat_length);
    if (repeat_length > kLongest)
      symbol +=
          static_cast<int>(repeat_length == kLongGap ? take(8) + 5 : repeat_length - kLongest);
  }
  // Longer codes have the lower numbers.
  std::array<std::uint64_t, kLongest + 1> first{};
  for (int length = kLongest - 1; length > 0; --length)
    first.at(length) = (first.at(length + 1) + symbols.at(length + 1)) / 2;
  bit = (bit + 7) / 8 * 8;
  std::uint64_t values = 0;
  const std::uint64_t end = std::min(bit + view.U32(12), 8 * codes.size());
  while (bit < end) {
    std::uint64_t code = take(1);
    std::uint64_t length = 1;
    for (; length < kLongest && (symbols.at(length) == 0 || code < first.at(length)); ++length)
      code = code << 1 | take(1);
    values +=
        length == repeat_length && code == first.at(length) + symbols.at(length) - 1 ? take(8) : 1;
  }
  return values;
}

// OpenEXR 3.1 does not compare what some compressions give with what the pixels need. A wrong size
// in the header shows in the outer chunks, so the costly counts are made only there.
bool ChunksFitPixels(Bytes file, const ExrPart& part) {
  std::uint64_t pixel = 0;
  for (const auto& [name, type] : part.channels) pixel += type == kExrHalf ? 2 : 4;
  return std::ranges::all_of(part.chunks, [&](const ExrChunk& chunk) {
    const std::uint64_t needed = chunk.pixels * pixel;
    const ByteView data{file.subspan(chunk.data.offset, chunk.data.length)};
    // What would not shrink is stored as it is.
    if (chunk.data.length >= needed || part.compression == kExrNone)
      return chunk.data.length == needed;
    constexpr std::size_t kMostZeros = 256;
    const bool outer = &chunk == &part.chunks.front() || &chunk == &part.chunks.back();
    if (part.compression > kExrZip) {
      const Bytes codes = HuffmanCodesOf(data, part.compression);
      const bool counts = part.compression == kExrPiz && outer && part.windows.size() > 1;
      return LongestRunOfZeros(codes) <= kMostZeros &&
             (!counts || 2 * CountHuffmanValues(codes) == needed);
    }
    if (part.compression == kExrRle) {
      std::uint64_t size = 0;
      for (std::uint64_t at = 0; at < chunk.data.length;) {
        const std::int64_t count = data.U8(at);
        size += count < 128 ? count + 1 : 256 - count;
        at += count < 128 ? 2 : 257 - count;
      }
      return size == needed;
    }
    if (!outer) return true;
    if (needed / kMostDeflateRatio > chunk.data.length) return false;
    const Array room(DType::kBytes, {static_cast<std::int64_t>(needed)});
    return libdeflate_zlib_decompress(Inflater(), data.bytes.data(), data.bytes.size(),
                                      room.bytes().data(), needed, nullptr) == LIBDEFLATE_SUCCESS;
  });
}

// Those whose names begin with `prefix`. The file sorts them by name, and we put colours and the
// axes of vectors first, in their usual order.
std::vector<std::string> ChannelsUnder(const ExrPart& part, const std::string& prefix) {
  std::vector<std::string> names;
  for (const auto& [name, type] : part.channels) {
    if (name.starts_with(prefix)) names.push_back(name);
  }
  const bool colors =
      std::ranges::count(names, prefix + 'R') + std::ranges::count(names, prefix + 'r') > 0;
  const std::string_view order = colors ? "rgba" : "xyzuvwa";
  std::ranges::stable_sort(names, {}, [&](const std::string& name) {
    return name.size() == prefix.size() + 1 ? order.find(Lower(name).back())
                                            : std::string_view::npos;
  });
  return names;
}

// A key lists channels or layers, with commas between. Empty if the part lacks one of them.
std::vector<std::string> ChannelsOfKey(const ExrPart& part, const std::string& key) {
  std::vector<std::string> names;
  for (const std::string_view word : Split(key, ',')) {
    const std::string name(Trim(word));
    const auto found =
        part.channels.contains(name) ? std::vector{name} : ChannelsUnder(part, name + '.');
    if (found.empty()) return {};
    names.insert(names.end(), found.begin(), found.end());
  }
  return names;
}

Fault LackOfChannels(const std::string& key, const std::vector<std::string>& names) {
  return {Reason::kMissing,
          fmt::format("EXR has no channels \"{}\"; it has {}", key, fmt::join(names, ", "))};
}

Result<std::vector<std::string>> ChooseChannels(const ExrPart& part, const std::string& key,
                                                Color color) {
  std::vector<std::string> names = ChannelsUnder(part, "");
  const std::string listed = fmt::format("{}", fmt::join(names, ", "));
  if (!key.empty()) {
    names = ChannelsOfKey(part, key);
    if (names.empty() || std::set(names.begin(), names.end()).size() < names.size())
      return LackOfChannels(key, ChannelsUnder(part, ""));
  } else if (color != Color::kStored && names.size() > 1) {
    const bool gray = listed == "Y, A";
    if (!gray && !(listed + ',').starts_with("R, G, B,")) {
      return Fault{Reason::kUnsupported,
                   fmt::format("EXR has no plain colours; pick from {} with `key`", listed)};
    }
    names.resize(gray ? 1 : 3);
  }
  const auto integers = std::ranges::count_if(
      names, [&](const std::string& name) { return part.channels.at(name) == kExrUint; });
  if (integers == 0 || integers == std::ssize(names)) return names;
  return Fault{Reason::kUnsupported,
               fmt::format("EXR has both integers and floats; pick from {} with `key`", listed)};
}

Result<Array> ReadExrPart(Bytes file, const std::vector<ExrPart>& parts, std::int64_t number,
                          const std::string& key, Color color, const Limits& limits) {
  const ExrPart& part = parts[number];
  if (!part.oddity.empty())
    return Fault{Reason::kUnsupported, fmt::format("EXR has {}", part.oddity)};
  const auto names = ChooseChannels(part, key, color);
  if (!names.ok()) return names.fault();
  // OpenEXR holds a row of chunks, with all their channels.
  const auto channels = std::ssize(part.channels);
  if (auto fault = CheckDecodedSize(
          DType::kFloat64, {part.rows, std::max(part.columns, part.window.width), channels},
          limits))
    return *fault;
  const auto pixel = static_cast<int>(4 * std::max<std::size_t>(names.value().size(), 3));
  if (auto fault = CheckImageSize(part.window.height, part.window.width, pixel, limits))
    return *fault;
  if (!ChunksFitPixels(file, part))
    return Fault{Reason::kCorrupt, "EXR is damaged: a chunk does not hold its pixels"};
  const auto output = RunPlugin<kOpenExrLibrary>({file, number, names.value()}, limits);
  if (!output.ok()) return output.fault();
  const Array pixels = WithoutLoneChannel(output.value().arrays.at("pixels"));
  return !key.empty() && color == Color::kRgb ? pixels : ConvertColor(pixels, color);
}

Decoded DecodeExr(FileBytes& file, const DecodeRequest& request) {
  const Array whole = file.Whole();
  Probe probe(whole.bytes());
  const std::vector<ExrPart> parts = WalkExr(probe);
  if (auto fault = probe.Verdict("EXR")) return Decoded::Only(*fault);
  Decoded decoded;
  for (const Field* field : request.fields) {
    const std::string key = request.every_key ? "" : field->key;
    // A key that only some parts have says which are meant.
    std::vector<std::int64_t> pages;
    for (std::int64_t number = 0; number < std::ssize(parts); ++number) {
      if (key.empty() || field->pages || !ChannelsOfKey(parts[number], key).empty())
        pages.push_back(number);
    }
    if (pages.empty()) {
      std::vector<std::string> names;
      for (const ExrPart& part : parts)
        std::ranges::move(ChannelsUnder(part, ""), std::back_inserter(names));
      decoded.arrays.push_back({key, LackOfChannels(key, names)});
      continue;
    }
    Decoded own = DecodePages(
        "EXR", std::ssize(pages), {request.path, {&field, 1}, request.limits, request.every_key},
        [&](std::int64_t page, Color color) {
          return ReadExrPart(whole.bytes(), parts, pages[page], key, color, request.limits);
        });
    if (request.every_key) return own;
    decoded.arrays.push_back(std::move(own.arrays[0]));
  }
  return decoded;
}

}  // namespace

constexpr FileCodec kExrCodec = {
    .name = "EXR",
    .matches = IsExr,
    .endings = "exr",
    .options = "color exif key pages",
    .loose = true,
    .image = ImageCodec{.frames = true},
    .decode = DecodeExr,
    .probe = ProbeExr,
};

}  // namespace sureload
