#include "codecs/formats/tiff_structure.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <vector>

#include "codecs/compression.h"
#include "values/text.h"

namespace sureload {
namespace {

enum Tag : std::uint16_t {
  kWidth = 256,
  kHeight = 257,
  kBitsPerSample = 258,
  kCompression = 259,
  kPhotometric = 262,
  kStripOffsets = 273,
  kSamplesPerPixel = 277,
  kRowsPerStrip = 278,
  kStripSizes = 279,
  kPlanarConfiguration = 284,
  kTileWidth = 322,
  kTileHeight = 323,
  kTileOffsets = 324,
  kTileSizes = 325,
  kSubDirectories = 330,
  kLastImageTag = 532,
  kDepth = 32997,
};

constexpr std::uint64_t kThinnedChroma = 6;
constexpr std::uint64_t kOldJpeg = 6;

// By how much at most a compression expands.
std::uint64_t MostRatioOf(std::uint64_t method) {
  enum Method : std::uint16_t {
    kNone = 1,
    kLzw = 5,
    kDeflate = 8,
    kPackBits = 32773,
    kOldDeflate = 32946
  };
  switch (method) {
    case kNone: return 1;
    case kPackBits: return 64;
    case kDeflate:
    case kOldDeflate: return kMostDeflateRatio;
    case kLzw: return 4096;
    default: return ~std::uint64_t{0};
  }
}

struct Values {
  std::uint64_t at = 0;
  std::uint64_t count = 0;
  int width = 0;
};

class TiffWalk {
 public:
  TiffWalk(Probe& file, int word) : file_(file), word_(word), pending_{file.Number(word, word)} {}

  void Run() {
    if (pending_[0] == 0) file_.Lacks("its image directory");
    while (!pending_.empty() && file_.whole()) {
      const std::uint64_t at = pending_.back();
      pending_.pop_back();
      if (at != 0 && seen_.insert(at).second) Directory(at);
    }
  }

 private:
  // Directories may share their entries and lists, so the work needs a bound of its own.
  bool Affords(std::uint64_t items) {
    work_ = SaturatedSum(work_, items);
    return work_ <= file_.size();
  }

  std::vector<std::uint64_t> Read(const Values& values) {
    std::vector<std::uint64_t> numbers;
    if (!file_.whole() || !Affords(values.count)) return numbers;
    for (std::uint64_t i = 0; i < values.count; ++i)
      numbers.push_back(file_.Number(values.at + i * values.width, values.width));
    return numbers;
  }

  void Directory(std::uint64_t at) {
    constexpr std::array kWidthOfType = {0, 1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8, 4, 0, 0, 8, 8, 8};
    const int count_width = word_ == 8 ? 8 : 2;
    const std::uint64_t entry_size = 4 + 2 * word_;
    std::uint64_t entries = file_.Number(at, count_width);
    at = SaturatedSum(at, count_width);
    if (!file_.Require(at, SaturatedProduct(entries, entry_size)) || !Affords(entries)) return;
    std::map<std::uint64_t, Values> tags;
    for (; entries > 0; --entries, at += entry_size) {
      const std::uint64_t tag = file_.Number(at, 2);
      const std::uint64_t type = file_.Number(at + 2, 2);
      // Readers pass over a private tag that they cannot read.
      if ((tag > kLastImageTag && tag != kDepth) || type >= kWidthOfType.size() ||
          kWidthOfType.at(type) == 0)
        continue;
      Values values{at + 4 + word_, file_.Number(at + 4, word_), kWidthOfType.at(type)};
      const std::uint64_t size = SaturatedProduct(values.count, values.width);
      if (size > static_cast<std::uint64_t>(word_)) values.at = file_.Number(values.at, word_);
      file_.Require(values.at, size);
      tags[tag] = values;
    }
    // Some writers leave out the zero that ends the chain.
    if (at + word_ <= file_.size()) pending_.push_back(file_.Number(at, word_));
    for (const std::uint64_t each : Read(tags[kSubDirectories])) pending_.push_back(each);
    Pieces(tags);
  }

  void Pieces(std::map<std::uint64_t, Values>& tags) {
    const bool tiled = tags[kTileOffsets].count > 0;
    const std::vector<std::uint64_t> offsets = Read(tags[tiled ? kTileOffsets : kStripOffsets]);
    std::vector<std::uint64_t> sizes = Read(tags[tiled ? kTileSizes : kStripSizes]);
    const auto first = [&](Tag tag, std::uint64_t absent = 1) {
      return tags[tag].count > 0 ? file_.Number(tags[tag].at, tags[tag].width) : absent;
    };
    const std::uint64_t height = first(kHeight, 0);
    const std::uint64_t width = first(kWidth, 0);
    const std::uint64_t planes = first(kPlanarConfiguration) == 2 ? first(kSamplesPerPixel) : 1;
    const std::uint64_t columns = first(kTileWidth, width);
    const std::uint64_t rows = first(kTileHeight, std::min(first(kRowsPerStrip, height), height));
    const std::uint64_t bits = SaturatedProduct(
        SaturatedProduct(columns, planes > 1 ? 1 : first(kSamplesPerPixel)), first(kBitsPerSample));
    const std::uint64_t needed = SaturatedProduct(SaturatedSum(bits, 7) / 8, rows);
    const std::uint64_t method = first(kCompression);
    // Writers get the size of a lone uncompressed strip wrong, and readers work it out.
    const bool lone = !tiled && sizes.size() == 1 && method == 1;
    const bool plain_samples = first(kPhotometric) != kThinnedChroma;
    if (lone) sizes[0] = plain_samples ? needed : std::min(sizes[0], needed);
    // libtiff would make up the pieces that a larger size needs, and drop those of a smaller one.
    if (!sizes.empty() && std::min({height, width, rows, columns}) > 0 && first(kDepth) == 1 &&
        method != kOldJpeg) {
      const std::uint64_t count = SaturatedProduct(
          SaturatedProduct((height - 1) / rows + 1, (width - 1) / columns + 1), planes);
      if (offsets.size() < count || (sizes.size() > count && sizes[count] > 0))
        file_.Damaged("it has more or fewer strips or tiles than its size needs");
      if (plain_samples && sizes[0] > 0 && needed > SaturatedProduct(sizes[0], MostRatioOf(method)))
        file_.Damaged("its first strip or tile is too small for its pixels");
    }
    for (std::size_t i = 0; i < std::min(offsets.size(), sizes.size()); ++i) {
      if (sizes[i] > 0) file_.Require(offsets[i], sizes[i]);
    }
  }

  Probe& file_;
  int word_;
  std::vector<std::uint64_t> pending_;
  std::set<std::uint64_t> seen_;
  std::uint64_t work_ = 0;
};

}  // namespace

bool IsTiff(Bytes start) {
  using namespace std::string_view_literals;
  return std::ranges::count(std::array{"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv},
                            AsText(start).substr(0, 4)) > 0;
}

bool ProbeTiff(Probe& file, bool /*named*/) {
  if (!file.Matches(IsTiff)) return false;
  file.set_big_endian(file.Holds(0, "MM"));
  TiffWalk(file, file.Number(2, 2) == 43 ? 8 : 4).Run();
  return true;
}

}  // namespace sureload
