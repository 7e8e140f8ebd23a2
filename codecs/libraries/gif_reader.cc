#include <fmt/core.h>
#include <gif_lib.h>

#include <algorithm>
#include <vector>

#include "codecs/libraries/byte_cursor.h"
#include "codecs/libraries/readers.h"
#include "os/optional_library.h"

namespace sureload {
namespace {

struct LibGif {
  SharedLibrary library = LoadLibrary(kGifLibrary);
  SURELOAD_FUNCTION(DGifCloseFile);
  SURELOAD_FUNCTION(DGifGetExtension);
  SURELOAD_FUNCTION(DGifGetExtensionNext);
  SURELOAD_FUNCTION(DGifGetImageDesc);
  SURELOAD_FUNCTION(DGifGetLine);
  SURELOAD_FUNCTION(DGifGetRecordType);
  SURELOAD_FUNCTION(DGifOpen);
  SURELOAD_FUNCTION(GifErrorString);
};

Fault GifFault(int error) {
  if (error == D_GIF_ERR_NOT_ENOUGH_MEM) throw std::bad_alloc();
  const char* text = OptionalLibrary<LibGif>().GifErrorString(error);
  return {error == D_GIF_ERR_READ_FAILED ? Reason::kTruncated : Reason::kCorrupt,
          fmt::format("GIF is damaged: {}", text != nullptr ? text : "it holds no frame")};
}

// Moves to the first frame. Returns its transparent id, or -1.
Result<int> SeekFirstFrame(const LibGif& lib, GifFileType* gif) {
  int transparent = -1;
  GifRecordType type = UNDEFINED_RECORD_TYPE;
  while (lib.DGifGetRecordType(gif, &type) == GIF_OK && type == EXTENSION_RECORD_TYPE) {
    int code = 0;
    GifByteType* block = nullptr;
    int status = lib.DGifGetExtension(gif, &code, &block);
    if (status == GIF_OK && code == GRAPHICS_EXT_FUNC_CODE && block != nullptr && block[0] >= 4)
      transparent = (block[1] & 1) != 0 ? block[4] : -1;
    while (status == GIF_OK && block != nullptr) status = lib.DGifGetExtensionNext(gif, &block);
    if (status != GIF_OK) return GifFault(gif->Error);
  }
  if (type != IMAGE_DESC_RECORD_TYPE || lib.DGifGetImageDesc(gif) != GIF_OK)
    return GifFault(gif->Error);
  return transparent;
}

std::vector<int> RowsInOrderStored(const GifImageDesc& frame) {
  using Passes = std::vector<std::pair<int, int>>;
  std::vector<int> rows;
  for (const auto& [first, step] :
       frame.Interlace ? Passes{{0, 8}, {4, 8}, {2, 4}, {1, 2}} : Passes{{0, 1}}) {
    for (int row = first; row < frame.Height; row += step) rows.push_back(frame.Top + row);
  }
  return rows;
}

}  // namespace

Result<GifFrame> ReadGif(Bytes file, const Limits& limits) {
  const auto& lib = OptionalLibrary<LibGif>();
  ByteCursor cursor{file};
  const auto read = [](GifFileType* gif, GifByteType* to, int size) {
    return static_cast<int>(static_cast<ByteCursor*>(gif->UserData)->Read(to, size));
  };
  const auto close = [&](GifFileType* gif) { lib.DGifCloseFile(gif, nullptr); };
  int error = 0;
  const std::unique_ptr<GifFileType, decltype(close)> gif(lib.DGifOpen(&cursor, read, &error),
                                                          close);
  if (!gif) return GifFault(error);
  const Result<int> transparent = SeekFirstFrame(lib, gif.get());
  if (!transparent.ok()) return transparent.fault();
  const GifImageDesc& frame = gif->Image;
  if (frame.Width == 0 || frame.Height == 0) return GifFault(0);
  const std::int64_t height = std::max(gif->SHeight, frame.Top + frame.Height);
  const std::int64_t width = std::max(gif->SWidth, frame.Left + frame.Width);
  if (auto fault = CheckImageSize(height, width, 3, limits)) return *fault;

  GifFrame first{Array(DType::kUint8, {height, width}),
                 {},
                 {frame.Top, frame.Left, frame.Height, frame.Width},
                 transparent.value()};
  if (gif->SColorMap != nullptr && gif->SBackGroundColor < gif->SColorMap->ColorCount) {
    const GifColorType& color = gif->SColorMap->Colors[gif->SBackGroundColor];
    first.background = {color.Red, color.Green, color.Blue};
  }
  const auto ids = first.ids.values<std::uint8_t>();
  std::ranges::fill(ids, std::max(first.transparent, 0));
  for (const int row : RowsInOrderStored(frame)) {
    if (lib.DGifGetLine(gif.get(), &ids[row * width + frame.Left], frame.Width) != GIF_OK)
      return GifFault(gif->Error);
  }
  if (const ColorMapObject* map = frame.ColorMap != nullptr ? frame.ColorMap : gif->SColorMap) {
    for (const GifColorType& color : std::span(map->Colors, map->ColorCount))
      first.palette.push_back({color.Red, color.Green, color.Blue});
  }
  return first;
}

}  // namespace sureload
