#include "codecs/formats/jpeg.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <cstring>
#include <new>

// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "codecs/byte_view.h"
#include "codecs/exif.h"
#include "codecs/formats/jpeg_seek.h"
#include "codecs/pixels.h"
#include "codecs/registry.h"
#include "os/optional_library.h"

namespace sureload {
namespace {

// Real progressive files have about ten; thousands are a way to burn CPU time.
constexpr int kMostScans = 500;

// How libjpeg's `entropy` has begun in every version since 6b. Most systems do not install the
// header that says so.
struct EntropyMethods {
  void (*start_pass)(j_decompress_ptr info);
  boolean (*decode_unit)(j_decompress_ptr info, JBLOCKROW* blocks);
};

// libjpeg reports errors by longjmp, so Guard's callables must hold nothing with a destructor.
class JpegDecoder {
 public:
  explicit JpegDecoder(Bytes bytes) : bytes_(bytes) {
    info_.err = jpeg_std_error(&errors_);
    errors_.error_exit = OnError;
    errors_.emit_message = OnMessage;
    progress_.progress_monitor = OnProgress;
    info_.client_data = this;
  }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&info_); }

  Result<ImagePart> Run(const ImageOptions& options,
                        const std::function<PartRequest(const Shape&)>& choose) {
    if (!Guard([this] { ReadHeader(); })) return Failure();
    const int stored = info_.num_components;
    // Files with several scans are buffered whole, at two bytes a coefficient.
    const int footprint = std::max(3, several_scans_ ? 2 * stored : stored);
    if (auto fault =
            CheckImageSize(info_.image_height, info_.image_width, footprint, options.limits)) {
      return *fault;
    }
    if (stored != 1 && stored != 3 && stored != 4) {
      return Fault{Reason::kUnsupported, fmt::format("JPEG has {} components", stored)};
    }
    Shape whole = {info_.image_height, info_.image_width};
    if (options.color != Color::kGray && options.color != Color::kStored) whole.push_back(3);
    if (options.color == Color::kStored && stored > 1) whole.push_back(stored);
    request_ = choose(whole);
    ChooseColorSpace(options.color);
    if (!Guard([this] { Start(); })) return Failure();
    if (!request_.seek_table.empty()) Seek();

    Shape shape = {region_.height, region_.width};
    if (info_.output_components > 1) shape.push_back(info_.output_components);
    Array pixels(DType::kUint8, shape);
    const Array last_row(DType::kUint8, {region_.width, info_.output_components});
    auto* out = pixels.values<JSAMPLE>().data();
    auto* scratch = last_row.values<JSAMPLE>().data();
    if (!Guard([this, out, scratch] { ReadRows(out, scratch); })) return Failure();
    if (!request_.seek_table.empty() && (!seeking_ || seeking_->failed()))
      return Fault{Reason::kCorrupt, "JPEG does not fit its seek table"};

    if (stored == 4) pixels = FromCmyk(pixels, options.color == Color::kStored);
    if (stored == 4 || options.color == Color::kGray) pixels = ConvertColor(pixels, options.color);
    if (auto fault = Verdict()) {
      fault->remains = pixels;
      return *fault;
    }
    return ImagePart{pixels, region_};
  }

  int CountComponents() {
    return Guard([this] { ReadHeader(); }) ? info_.num_components : 0;
  }

  // Whether libjpeg calls what Seek replaces once for each unit, and decodes nothing without it.
  // The stand-in touches no argument, so it does no harm if that member is another function.
  bool CallsDecodeUnit() {
    const auto work = [this] {
      ReadHeader();
      jpeg_start_decompress(&info_);
      reinterpret_cast<EntropyMethods*>(info_.entropy)->decode_unit = [](j_decompress_ptr,
                                                                         JBLOCKROW*) -> boolean {
        ++units_asked_for;
        return TRUE;
      };
      JSAMPARRAY row = info_.mem->alloc_sarray(reinterpret_cast<j_common_ptr>(&info_), JPOOL_IMAGE,
                                               info_.output_width * info_.output_components, 1);
      while (info_.output_scanline < info_.output_height) jpeg_read_scanlines(&info_, row, 1);
    };
    units_asked_for = 0;
    return Guard(work) && units_asked_for == info_.MCUs_per_row * info_.MCU_rows_in_scan;
  }

  std::string MakeTable(std::size_t room) {
    const auto start = [this] {
      ReadHeader();
      if (!several_scans_) jpeg_start_decompress(&info_);
    };
    const std::optional<JpegScan> scan = Guard(start) ? DescribeScan() : std::nullopt;
    return scan ? MakeSeekTable(*scan, room) : "";
  }

 private:
  template <typename Work>
  bool Guard(Work work) {
    if (setjmp(jump_) != 0) return false;
    work();
    return true;
  }

  static JpegDecoder& Of(j_common_ptr info) {
    return *static_cast<JpegDecoder*>(info->client_data);
  }

  [[noreturn]] static void OnError(j_common_ptr info) { std::longjmp(Of(info).jump_, 1); }

  static void OnProgress(j_common_ptr info) {
    if (Of(info).info_.input_scan_number > kMostScans) OnError(info);
  }

  static void OnMessage(j_common_ptr info, int level) {
    JpegDecoder& self = Of(info);
    if (level >= 0) return;
    switch (info->err->msg_code) {
      case JWRN_JFIF_MAJOR:
      case JWRN_ADOBE_XFORM:
      case JWRN_NOT_SEQUENTIAL:
      case JWRN_BOGUS_ICC: break;
      case JWRN_JPEG_EOF: self.hit_end_ = true; break;
      case JWRN_EXTRANEOUS_DATA:
        if (self.info_.input_scan_number > 0) self.extraneous_ += info->err->msg_parm.i[0];
        break;
      default:
        if (self.damage_ != 0) break;
        self.damage_ = info->err->msg_code;
        self.damage_row_ = self.info_.output_scanline;
        info->err->format_message(info, self.damage_text_.data());
    }
  }

  void ReadHeader() {
    jpeg_create_decompress(&info_);
    info_.progress = &progress_;
    jpeg_mem_src(&info_, reinterpret_cast<const unsigned char*>(bytes_.data()), bytes_.size());
    jpeg_read_header(&info_, TRUE);
    several_scans_ = jpeg_has_multiple_scans(&info_) != 0;
  }

  void ChooseColorSpace(Color color) {
    if (info_.num_components == 4) {
      info_.out_color_space = JCS_CMYK;
    } else if (color == Color::kBgr) {
      info_.out_color_space = JCS_EXT_BGR;
    } else if ((color == Color::kGray || color == Color::kStored) &&
               (info_.num_components == 1 || request_.gray_from_luma)) {
      info_.out_color_space = JCS_GRAYSCALE;
    } else {
      info_.out_color_space = JCS_RGB;
    }
  }

  void Start() {
    info_.scale_denom = request_.reduction;
    jpeg_start_decompress(&info_);
    region_ = {0, 0, info_.output_height, info_.output_width};
    // Files with several scans are read to the end by now, so what never came can be counted.
    for (int c = 0; several_scans_ && c < info_.num_components; ++c) {
      incomplete_ |= info_.comp_info[c].quant_table == nullptr;
      for (int k = 0; info_.coef_bits != nullptr && k < DCTSIZE2; ++k) {
        incomplete_ |= info_.coef_bits[c][k] != 0;
      }
    }
    const Region& wanted = request_.region;
    // libjpeg cannot skip reliably in arithmetic files, or smooth blocks across a crop's edge.
    if (wanted.height == 0 || info_.arith_code != 0 || incomplete_) return;
    // Before version 3, it crops and skips wrongly if it also scales, and a sampling factor is
    // over 2.
    if (request_.reduction > 1 && std::max(info_.max_h_samp_factor, info_.max_v_samp_factor) > 2)
      return;
    // Chroma is interpolated from its neighbours, so the pixels at a crop's very edge differ.
    const std::int64_t margin = std::int64_t{2} * info_.max_h_samp_factor;
    auto left = static_cast<JDIMENSION>(std::max<std::int64_t>(wanted.left - margin, 0));
    auto width = static_cast<JDIMENSION>(
        std::min(wanted.left + wanted.width + 2 * margin, region_.width) - left);
    if (width > 4 * margin) {
      jpeg_crop_scanline(&info_, &left, &width);
      region_.left = left;
      region_.width = width;
    }
    region_.top = wanted.top;
    region_.height = wanted.height;
  }

  // Nothing for a file that cannot be sought in. libjpeg must stand at the start of the scan.
  [[nodiscard]] std::optional<JpegScan> DescribeScan() const {
    if (several_scans_ || info_.arith_code != 0 || info_.comps_in_scan > 3 || info_.Ss != 0 ||
        info_.Se != DCTSIZE2 - 1 || info_.data_precision != 8)
      return std::nullopt;
    JpegScan scan{bytes_.last(info_.src->bytes_in_buffer), info_.MCU_rows_in_scan,
                  info_.MCUs_per_row, info_.restart_interval};
    std::vector<const JHUFF_TBL*> tables;
    scan.books.reserve(std::size_t{2} * info_.comps_in_scan);
    const auto book = [&](const JHUFF_TBL* table, bool for_dc) -> std::size_t {
      if (std::ranges::count(tables, table) == 0) {
        tables.push_back(table);
        scan.books.emplace_back(std::span(table->bits).subspan<1>(), table->huffval, for_dc);
      }
      return std::ranges::find(tables, table) - tables.begin();
    };
    for (const int member : std::span(info_.MCU_membership).first(info_.blocks_in_MCU)) {
      const jpeg_component_info& component = *info_.cur_comp_info[member];
      scan.unit.push_back({member, book(info_.dc_huff_tbl_ptrs[component.dc_tbl_no], true),
                           book(info_.ac_huff_tbl_ptrs[component.ac_tbl_no], false)});
    }
    return scan;
  }

  // Takes the place of libjpeg's Huffman decoder. All else is still libjpeg's, and so the pixels
  // are.
  void Seek() {
    std::optional<JpegScan> scan = DescribeScan();
    if (!scan) return;
    const bool alone = info_.comps_in_scan == 1;
    const std::int64_t side = DCTSIZE / request_.reduction;
    const std::int64_t height = alone ? side : side * info_.max_v_samp_factor;
    const std::int64_t width = alone ? side : side * info_.max_h_samp_factor;
    // Chroma is interpolated from the rows above and below.
    const std::int64_t margin = height > side ? info_.max_v_samp_factor : 0;
    const SeekingDecoder::Window window{
        std::max<std::int64_t>(region_.top - margin, 0) / height, region_.left / width,
        std::min((region_.top + region_.height + margin + height - 1) / height, scan->rows),
        std::min((region_.left + region_.width + width - 1) / width, scan->columns)};
    seeking_.emplace(std::move(*scan), request_.seek_table, window);
    reinterpret_cast<EntropyMethods*>(info_.entropy)->decode_unit =
        [](j_decompress_ptr info, JBLOCKROW* blocks) -> boolean {
      std::array<JCOEF*, D_MAX_BLOCKS_IN_MCU> starts;
      for (int i = 0; blocks != nullptr && i < info->blocks_in_MCU; ++i) starts[i] = *blocks[i];
      static_cast<JpegDecoder*>(info->client_data)
          ->seeking_->Next(blocks != nullptr ? starts.data() : nullptr);
      return TRUE;
    };
  }

  void ReadRows(JSAMPLE* out, JSAMPLE* scratch) {
    const std::int64_t stride = region_.width * info_.output_components;
    const std::int64_t end = region_.top + region_.height;
    if (region_.top > 0) jpeg_skip_scanlines(&info_, static_cast<JDIMENSION>(region_.top));
    std::array<JSAMPROW, 16> rows{};
    while (info_.output_scanline < end) {
      const std::int64_t count = std::min(std::ssize(rows), end - info_.output_scanline);
      for (std::int64_t i = 0; i < count; ++i) {
        rows.at(i) = out + (info_.output_scanline - region_.top + i) * stride;
      }
      jpeg_read_scanlines(&info_, rows.data(), static_cast<JDIMENSION>(count));
    }
    if (seeking_) return;
    if (info_.output_scanline < info_.output_height) {
      if (request_.stop_early) return;
      // Skipping to the very end would not parse what it skips; stopping a row short does.
      jpeg_skip_scanlines(&info_, info_.output_height - 1 - info_.output_scanline);
      jpeg_read_scanlines(&info_, &scratch, 1);
    }
    jpeg_finish_decompress(&info_);
  }

  // JPEG stores ink inverted. This undoes that and, unless `as_ink`, gives Pillow's RGB.
  static Array FromCmyk(const Array& cmyk, bool as_ink) {
    const auto from = cmyk.values<std::uint8_t>();
    if (as_ink) {
      for (std::uint8_t& value : from) value = 255 - value;
      return cmyk;
    }
    Array rgb(DType::kUint8, {cmyk.shape()[0], cmyk.shape()[1], 3});
    auto* to = rgb.values<std::uint8_t>().data();
    for (std::size_t i = 0; i < from.size(); i += 4) {
      for (std::size_t c = 0; c < 3; ++c) *to++ = (from[i + c] * from[i + 3] + 127) / 255;
    }
    return rgb;
  }

  Fault Failure() {
    const int code = errors_.msg_code;
    if (code == JERR_OUT_OF_MEMORY) throw std::bad_alloc();
    if (info_.input_scan_number > kMostScans) {
      return {Reason::kTooLarge, fmt::format("JPEG has more than {} scans", kMostScans)};
    }
    if (hit_end_) {
      return {Reason::kTruncated, info_.input_scan_number == 0 ? "JPEG ends inside its header"
                                                               : "JPEG ends before its last scan"};
    }
    std::array<char, JMSG_LENGTH_MAX> text{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&info_), text.data());
    const bool unsupported = code == JERR_BAD_PRECISION || code == JERR_SOF_UNSUPPORTED ||
                             code == JERR_NOT_COMPILED || code == JERR_FRACT_SAMPLE_NOTIMPL;
    return {unsupported ? Reason::kUnsupported : Reason::kCorrupt,
            fmt::format("JPEG cannot be decoded: {}", text.data())};
  }

  [[nodiscard]] std::optional<Fault> Verdict() const {
    const bool cut = damage_ == JWRN_HIT_MARKER || (hit_end_ && damage_ == JWRN_MUST_RESYNC);
    if (cut && !several_scans_) {
      return Fault{Reason::kTruncated,
                   fmt::format("JPEG data ends after about {} of {} rows",
                               damage_row_ * request_.reduction, info_.image_height)};
    }
    if (cut || (hit_end_ && (incomplete_ || info_.arith_code != 0))) {
      return Fault{Reason::kTruncated, "JPEG data ends before its last scan does"};
    }
    if (damage_ != 0)
      return Fault{Reason::kCorrupt, fmt::format("JPEG is damaged: {}", damage_text_.data())};
    constexpr std::string_view kHowToKeep =
        "if such files look right, add the rule {reason: suspect, action: keep}";
    if (incomplete_) {
      return Fault{Reason::kSuspect,
                   fmt::format("JPEG lacks some of its scans: it was cut short, or "
                               "saved without its finest detail; {}",
                               kHowToKeep)};
    }
    if (extraneous_ > 0) {
      return Fault{Reason::kSuspect,
                   fmt::format("JPEG has {} stray bytes after scan data: damage, or "
                               "a camera's padding; {}",
                               extraneous_, kHowToKeep)};
    }
    return std::nullopt;
  }

  static inline JDIMENSION units_asked_for = 0;

  Bytes bytes_;
  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf jump_{};
  PartRequest request_;
  Region region_;
  std::optional<SeekingDecoder> seeking_;

  bool several_scans_ = false;
  bool incomplete_ = false;
  bool hit_end_ = false;
  std::int64_t extraneous_ = 0;
  // The first warning that means lost pixels.
  int damage_ = 0;
  std::int64_t damage_row_ = 0;
  std::array<char, JMSG_LENGTH_MAX> damage_text_{};
};

// Seeking relies on two private members of libjpeg. This tries them on a small image, once.
struct SeekingTrial {
  SeekingTrial() {
    const std::string file = MakeTrialJpeg();
    const Bytes bytes = std::as_bytes(std::span(file));
    if (!JpegDecoder(bytes).CallsDecodeUnit()) return;
    const auto part = [&](std::string_view table) {
      return JpegDecoder(bytes).Run({}, [&](const Shape&) {
        return PartRequest{.region = {9, 70, 6, 40}, .seek_table = table};
      });
    };
    const std::string table = JpegDecoder(bytes).MakeTable(100);
    const Result<ImagePart> plain = part("");
    const Result<ImagePart> sought = part(table);
    passed = !table.empty() && plain.ok() && sought.ok() &&
             plain.value().pixels.text() == sought.value().pixels.text();
  }

  bool passed = false;
};

bool IsJpeg(Bytes start) { return AsText(start).starts_with("\xff\xd8\xff"); }

Bytes FindJpegExif(Bytes file) {
  const ByteView view{file, true};
  for (std::uint64_t at = 2; view.U8(at) == 0xff && view.U8(at + 1) != 0xda;
       at += 2 + view.U16(at + 2)) {
    if (view.U8(at + 1) == 0xe1 && view.Holds(at + 4, kExifMark)) return file.subspan(at + 10);
  }
  return {};
}

Decoded DecodeJpegFile(FileBytes& file, const DecodeRequest& request) {
  const Array whole = file.Whole();
  const Field& field = request.field();
  // libjpeg has seen to the colour.
  return AsAskedFor(DecodeJpeg(whole.bytes(), {field.color, request.limits}), kJpegCodec,
                    whole.bytes(), {.color = Color::kStored, .exif = field.exif});
}

Examination ExamineJpeg(Bytes file, bool named) {
  // Raw values may begin with a signature as short as this.
  if (const ByteView view{file}; !named && !view.Holds(6, "JFIF") && !view.Holds(6, "Exif"))
    return {};
  // Damage shows in the entropy-coded data, which even the smallest decode reads in full.
  const auto part = DecodeJpegPart(file, {Color::kStored},
                                   [](const Shape&) { return PartRequest{8, {0, 0, 1, 1}}; });
  // Only a decode of every row can say at which the damage began.
  return part.ok() ? Examination{true} : Examination::Of(DecodeJpeg(file, {Color::kStored}));
}

}  // namespace

constexpr FileCodec kJpegCodec = {
    .name = "JPEG",
    .matches = IsJpeg,
    .endings = "jpg jpeg jpe jfif",
    .options = "color exif",
    .image = ImageCodec{.lossy = true,
                        .find_exif = FindJpegExif,
                        .decode_part = DecodeJpegPart,
                        .make_seek_table = MakeJpegSeekTable},
    .decode = DecodeJpegFile,
    .examine = ExamineJpeg,
    .examine_suspect = [](Bytes) { return Examination{}; },
};

Result<ImagePart> DecodeJpegPart(Bytes bytes, const ImageOptions& options,
                                 const std::function<PartRequest(const Shape&)>& choose) {
  return JpegDecoder(bytes).Run(options, [&](const Shape& shape) {
    PartRequest request = choose(shape);
    if (!request.seek_table.empty() && !OptionalLibrary<SeekingTrial>().passed)
      request.seek_table = {};
    return request;
  });
}

std::string MakeJpegSeekTable(Bytes bytes, std::size_t room) {
  return JpegDecoder(bytes).MakeTable(room);
}

int CountJpegComponents(Bytes bytes) { return JpegDecoder(bytes).CountComponents(); }

Result<Array> DecodeJpeg(Bytes bytes, const ImageOptions& options) {
  auto part = DecodeJpegPart(bytes, options, [](const Shape&) { return PartRequest{}; });
  if (!part.ok()) return std::move(part.fault());
  return std::move(part.value().pixels);
}

}  // namespace sureload
