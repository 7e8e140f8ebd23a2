#include "codecs/formats/png.h"

#include <fmt/core.h>
#include <png.h>

#include <array>
#include <bit>
#include <csetjmp>
#include <cstdio>
#include <cstring>
#include <new>
#include <string_view>

#include "codecs/byte_view.h"
#include "codecs/formats/png_fast.h"
#include "codecs/pixels.h"
#include "codecs/registry.h"

namespace sureload {
namespace {

// libpng reports errors by longjmp, so Guard's callables must hold nothing with a destructor.
class PngDecoder {
 public:
  explicit PngDecoder(Bytes bytes)
      : rest_(bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, OnError, OnWarning)),
        info_(png_create_info_struct(png_)) {}
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

  Result<Array> Run(PngExpansion expansion, const Limits& limits, bool salvage = false) {
    if (info_ == nullptr) throw std::bad_alloc();
    // Rows are lost with the piece that the file ends in, so those must be small.
    if (salvage) png_set_compression_buffer_size(png_, 8);
    if (!Guard([this, expansion] { ReadHeader(expansion); })) return Failure();
    height_ = png_get_image_height(png_, info_);
    const std::int64_t width = png_get_image_width(png_, info_);
    const bool wide = png_get_bit_depth(png_, info_) == 16;
    const int most_channels =
        std::max<int>(png_get_channels(png_, info_), expansion == PngExpansion::kNone ? 1 : 3);
    if (auto fault = CheckImageSize(height_, width, most_channels * (wide ? 2 : 1), limits))
      return *fault;
    if (!Guard([this, expansion] { Configure(expansion); })) return Failure();

    Shape shape = {height_, width};
    if (const int channels = png_get_channels(png_, info_); channels > 1) shape.push_back(channels);
    Array image(wide ? DType::kUint16 : DType::kUint8, shape);
    auto* out = reinterpret_cast<png_bytep>(image.bytes().data());
    // Interlaced rows are merged into what is there, sub-byte padding included.
    if (passes_ > 1 || salvage) std::memset(out, 0, image.bytes().size());
    const bool whole = Guard([this, out] { ReadRows(out); }) && error_[0] == '\0';
    if (!whole && !salvage) return Failure();
    return image;
  }

 private:
  template <typename Work>
  bool Guard(Work work) {
    if (setjmp(png_jmpbuf(png_)) != 0) return false;
    work();
    return true;
  }

  static PngDecoder& Of(png_structp png) {
    return *static_cast<PngDecoder*>(png_get_error_ptr(png));
  }

  void Note(const char* message) { std::snprintf(error_.data(), error_.size(), "%s", message); }

  static void OnError(png_structp png, png_const_charp message) {
    Of(png).Note(message);
    png_longjmp(png, 1);
  }

  // A wrong zlib checksum that is met after the last row is only a warning to libpng.
  static void OnWarning(png_structp png, png_const_charp message) {
    if (std::strstr(message, "incorrect data check") != nullptr) Of(png).Note(message);
  }

  static void OnRead(png_structp png, png_bytep out, std::size_t size) {
    PngDecoder& self = Of(png);
    if (size > self.rest_.size()) {
      self.hit_end_ = true;
      png_error(png, "end of file");
    }
    std::memcpy(out, self.rest_.data(), size);
    self.rest_ = self.rest_.subspan(size);
  }

  void ReadHeader(PngExpansion expansion) {
    png_set_read_fn(png_, this, OnRead);
    png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    // Text, profiles and the like are skipped unread: they change no pixels, but for gamma in gray.
    if (expansion != PngExpansion::kGray)
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_read_info(png_, info_);
  }

  void Configure(PngExpansion expansion) {
    const int type = png_get_color_type(png_, info_);
    if (expansion == PngExpansion::kNone) {
      png_set_packing(png_);
    } else if (type == PNG_COLOR_TYPE_GRAY) {
      png_set_expand_gray_1_2_4_to_8(png_);
    } else if (type == PNG_COLOR_TYPE_PALETTE || expansion == PngExpansion::kAlpha) {
      png_set_expand(png_);
      if (expansion != PngExpansion::kAlpha) png_set_strip_alpha(png_);
    }
    if (expansion == PngExpansion::kGray && (type & PNG_COLOR_MASK_COLOR) != 0)
      png_set_rgb_to_gray(png_, 1, 0.299, 0.587);
    if constexpr (std::endian::native == std::endian::little) png_set_swap(png_);
    passes_ = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
  }

  // The chunks after the pixels are not read: a file that lacks only those is whole.
  void ReadRows(png_bytep out) {
    const std::size_t stride = png_get_rowbytes(png_, info_);
    for (int pass = 0; pass < passes_; ++pass) {
      for (rows_ = 0; rows_ < height_; ++rows_) png_read_row(png_, out + rows_ * stride, nullptr);
    }
  }

  [[nodiscard]] Fault Failure() const {
    const std::string_view error = error_.data();
    if (Contains(error, "ut of memory") || Contains(error, "nsufficient memory"))
      throw std::bad_alloc();
    if (!hit_end_ && !Contains(error, "Not enough image data")) {
      return {Reason::kCorrupt, fmt::format("PNG is damaged: {}", error)};
    }
    if (height_ == 0) return {Reason::kTruncated, "PNG ends before its first row"};
    if (passes_ > 1) return {Reason::kTruncated, "PNG ends before its last interlace pass does"};
    return {Reason::kTruncated, fmt::format("PNG ends after {} of {} rows", rows_, height_)};
  }

  static bool Contains(std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
  }

  Bytes rest_;
  std::array<char, 200> error_{};
  bool hit_end_ = false;
  std::int64_t height_ = 0;
  std::int64_t rows_ = 0;
  int passes_ = 1;
  png_structp png_;
  png_infop info_;
};

bool IsPng(Bytes start) { return AsText(start).starts_with("\x89PNG\r\n\x1a\n"); }

Bytes FindPngExif(Bytes file) {
  const ByteView view{file, true};
  for (std::uint64_t at = 8; view.Has(at, 8); at += 12 + view.U32(at)) {
    if (view.Holds(at + 4, "eXIf")) return file.subspan(at + 8);
  }
  return {};
}

bool IsAnimatedPng(Bytes file) {
  const ByteView view{file, true};
  for (std::uint64_t at = 8; view.Has(at, 8) && !view.Holds(at + 4, "IDAT");
       at += 12 + view.U32(at)) {
    if (view.Holds(at + 4, "acTL")) return view.U32(at + 8) > 1;
  }
  return false;
}

// The rows that come before the damage, and zeros for the rest.
std::optional<Array> SalvagePng(Bytes file, const Limits& limits) {
  const auto image = PngDecoder(file).Run(PngExpansion::kColors, limits, true);
  return image.ok() ? std::optional(image.value()) : std::nullopt;
}

Decoded DecodePngFile(FileBytes& file, const DecodeRequest& request) {
  const Array whole = file.Whole();
  const PngExpansion expansion =
      request.field().color == Color::kStored ? PngExpansion::kNone : PngExpansion::kColors;
  Decoded decoded = AsAskedFor(DecodePng(whole.bytes(), expansion, request.limits), kPngCodec,
                               whole.bytes(), request.field());
  constexpr std::uint64_t kColorTypeAt = 25;
  decoded.traits.palette = ByteView{whole.bytes()}.U8(kColorTypeAt) == PNG_COLOR_TYPE_PALETTE;
  if (IsAnimatedPng(whole.bytes())) decoded.DoubtFrames(request.field());
  return decoded;
}

Examination ExaminePng(Bytes file, bool /*named*/) {
  return Examination::Of(DecodePng(file, PngExpansion::kNone, {}));
}

}  // namespace

constexpr FileCodec kPngCodec = {
    .name = "PNG",
    .matches = IsPng,
    .endings = "png",
    .options = "color exif",
    .image = ImageCodec{.find_exif = FindPngExif, .salvage = SalvagePng},
    .decode = DecodePngFile,
    .examine = ExaminePng,
    .examine_suspect = [](Bytes) { return Examination{}; },
};

Result<Array> DecodePng(Bytes bytes, PngExpansion expansion, const Limits& limits) {
  if (auto image = DecodePlainPng(bytes, expansion, limits)) return *image;
  return DecodeWithLibpng(bytes, expansion, limits);
}

Result<Array> DecodeWithLibpng(Bytes bytes, PngExpansion expansion, const Limits& limits) {
  return PngDecoder(bytes).Run(expansion, limits);
}

}  // namespace sureload
