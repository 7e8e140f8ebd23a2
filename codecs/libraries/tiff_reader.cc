#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "codecs/libraries/tiff_samples.h"
#include "values/text.h"

namespace sureload {
namespace {

Palette ReadTiffPalette(const TiffHandle& tiff, int bits) {
  std::array<const std::uint16_t*, 3> maps{};
  if (bits > 16 ||
      tiff.lib.TIFFGetField(tiff.get(), TIFFTAG_COLORMAP, &maps[0], &maps[1], &maps[2]) == 0)
    return {};
  Palette palette(std::size_t{1} << bits);
  // The entries have 16 bits, but some writers fill in 8.
  const bool wide = std::ranges::any_of(maps, [&](const std::uint16_t* map) {
    return *std::max_element(map, map + palette.size()) > 255;
  });
  for (std::size_t id = 0; id < palette.size(); ++id) {
    for (int c = 0; c < 3; ++c) palette[id].at(c) = maps.at(c)[id] >> (wide ? 8 : 0);
  }
  return palette;
}

TiffPage::Meaning MeaningOf(int photometric) {
  using enum TiffPage::Meaning;
  switch (photometric) {
    case PHOTOMETRIC_MINISBLACK: return kGray;
    case PHOTOMETRIC_MINISWHITE: return kInvertedGray;
    case PHOTOMETRIC_RGB: return kRgb;
    case PHOTOMETRIC_PALETTE: return kPalette;
    case PHOTOMETRIC_LOGLUV: return kHighDynamicRange;
    default: return kOther;
  }
}

class LibTiffReader : public TiffReader {
 public:
  LibTiffReader(Bytes file, const Limits& limits) : tiff_(file, limits), limits_(limits) {}

  std::optional<Fault> ListPages() {
    if (tiff_.get() == nullptr) return tiff_.Complaint();
    const std::uint64_t first = tiff_.lib.TIFFCurrentDirOffset(tiff_.get());
    const bool hidden = DescribesStack(tiff_.TextTag(TIFFTAG_IMAGEDESCRIPTION));
    std::uint16_t children = 0;
    const std::uint64_t* places = nullptr;
    tiff_.lib.TIFFGetField(tiff_.get(), TIFFTAG_SUBIFD, &children, &places);
    do {
      current_ = tiff_.lib.TIFFCurrentDirOffset(tiff_.get());
      if ((tiff_.Tag<std::uint32_t>(TIFFTAG_SUBFILETYPE) &
           (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) == 0)
        pages_.push_back(current_);
      // It reads on after errors in tags that it can do without.
      tiff_.Forget();
    } while (tiff_.lib.TIFFReadDirectory(tiff_.get()) != 0);
    if (tiff_.complained()) {
      broken_ = tiff_.Complaint();
      pages_.push_back(0);
      current_ = 0;
    }
    if (pages_.empty() && children > 0) {
      return Fault{
          Reason::kUnsupported,
          "TIFF has only previews as its pages, as a camera's raw file does; develop it first"};
    }
    if (pages_.empty()) pages_.push_back(first);
    hides_pages_ = hidden && pages_.size() == 1;
    return std::nullopt;
  }

  [[nodiscard]] std::int64_t pages() const override { return std::ssize(pages_); }
  [[nodiscard]] bool hides_pages() const override { return hides_pages_; }

  Result<TiffPage> Read(std::int64_t number, bool to_rgb) override {
    const std::uint64_t place = pages_.at(number);
    if (place == 0) return broken_.value();
    tiff_.Forget();
    // A directory is read afresh for a second decode, which would meet the first one's settings.
    if (std::exchange(current_, 0) != place &&
        tiff_.lib.TIFFSetSubDirectory(tiff_.get(), place) == 0)
      return tiff_.Complaint();
    tiff_.Forget();
    if (auto fault = FindUnsupported()) return *fault;
    const int photometric = SettleColorSpace();
    TiffPage page = Describe(photometric);
    if (page.meaning == TiffPage::Meaning::kHighDynamicRange) {
      const auto fault = CheckImageSize(tiff_.Tag<std::uint32_t>(TIFFTAG_IMAGELENGTH),
                                        tiff_.Tag<std::uint32_t>(TIFFTAG_IMAGEWIDTH), 12, limits_);
      return fault ? Result<TiffPage>(*fault) : page;
    }
    const bool convert = to_rgb && page.meaning == TiffPage::Meaning::kOther;
    if (!convert && photometric == PHOTOMETRIC_YCBCR && IsSubsampled())
      return Fault{Reason::kUnsupported,
                   "TIFF stores less colour than brightness; use `color: rgb`"};
    const Result<Array> pixels = (convert ? ConvertTiffToRgb : ReadTiffSamples)(tiff_, limits_);
    if (!pixels.ok()) return pixels.fault();
    if (convert) page = {.meaning = TiffPage::Meaning::kRgb, .orientation = page.orientation};
    page.pixels = pixels.value();
    return page;
  }

 private:
  static bool DescribesStack(std::string_view description) {
    if (!description.starts_with("ImageJ="))
      return description.find(R"("truncated": true)") != std::string_view::npos;
    return std::ranges::any_of(Words(description), [](std::string_view word) {
      return word.starts_with("images=") && word != "images=1";
    });
  }

  [[nodiscard]] std::optional<Fault> FindUnsupported() const {
    const auto method = tiff_.Tag<std::uint16_t>(TIFFTAG_COMPRESSION);
    if (tiff_.lib.TIFFIsCODECConfigured(method) == 0) {
      return Fault{
          Reason::kUnsupported,
          fmt::format("TIFF has the compression {}, which this libtiff lacks; save it with Deflate",
                      method)};
    }
    if (tiff_.Tag<std::uint16_t>(TIFFTAG_PHOTOMETRIC) == PHOTOMETRIC_LOGL)
      return Fault{Reason::kUnsupported, "TIFF is in the LogL encoding; save it as floats"};
    if (tiff_.Tag<std::uint32_t>(TIFFTAG_IMAGEDEPTH) > 1)
      return Fault{Reason::kUnsupported,
                   "TIFF holds a volume in one page; save a page for each slice"};
    return std::nullopt;
  }

  // libjpeg can give RGB itself.
  [[nodiscard]] int SettleColorSpace() const {
    const int photometric = tiff_.Tag<std::uint16_t>(TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
    if (photometric != PHOTOMETRIC_YCBCR ||
        tiff_.Tag<std::uint16_t>(TIFFTAG_COMPRESSION) != COMPRESSION_JPEG ||
        tiff_.Tag<std::uint16_t>(TIFFTAG_PLANARCONFIG) != PLANARCONFIG_CONTIG)
      return photometric;
    tiff_.lib.TIFFSetField(tiff_.get(), TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
    return PHOTOMETRIC_RGB;
  }

  [[nodiscard]] bool IsSubsampled() const {
    std::uint16_t across = 1;
    std::uint16_t down = 1;
    tiff_.lib.TIFFGetFieldDefaulted(tiff_.get(), TIFFTAG_YCBCRSUBSAMPLING, &across, &down);
    return across != 1 || down != 1;
  }

  [[nodiscard]] TiffPage Describe(int photometric) const {
    TiffPage page{.meaning = MeaningOf(photometric),
                  .bits = tiff_.Tag<std::uint16_t>(TIFFTAG_BITSPERSAMPLE),
                  .orientation = tiff_.Tag<std::uint16_t>(TIFFTAG_ORIENTATION)};
    std::uint16_t extras = 0;
    const std::uint16_t* kinds = nullptr;
    tiff_.lib.TIFFGetField(tiff_.get(), TIFFTAG_EXTRASAMPLES, &extras, &kinds);
    page.alpha = extras == 1 && kinds[0] != EXTRASAMPLE_UNSPECIFIED;
    if (page.meaning != TiffPage::Meaning::kPalette) return page;
    if (tiff_.Tag<std::uint16_t>(TIFFTAG_SAMPLEFORMAT) == SAMPLEFORMAT_UINT)
      page.palette = ReadTiffPalette(tiff_, page.bits);
    if (page.palette.empty()) page.meaning = TiffPage::Meaning::kOther;
    return page;
  }

  TiffHandle tiff_;
  const Limits& limits_;
  // The places of their directories. One that cannot be read is 0, and ends the list.
  std::vector<std::uint64_t> pages_;
  std::optional<Fault> broken_;
  std::uint64_t current_ = 0;
  bool hides_pages_ = false;
};

}  // namespace

Result<std::unique_ptr<TiffReader>> OpenTiff(Bytes file, const Limits& limits) {
  auto reader = std::make_unique<LibTiffReader>(file, limits);
  if (auto fault = reader->ListPages()) return *fault;
  return {std::move(reader)};
}

}  // namespace sureload
