#include "tools/command/infer/image_draft.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <utility>

#include "codecs/decode.h"
#include "codecs/registry.h"
#include "loader/io/read_now.h"
#include "loader/syntax/pattern.h"
#include "values/elements.h"
#include "values/random.h"
#include "values/text.h"

namespace sureload {
namespace {

// Empty if the file is no image.
Shape ImageSize(const std::string& path, Reader& reader) {
  const FileRead read = ReadNow(reader, {.path = path});
  if (!read.bytes || !IsImage(read.bytes->bytes())) return {};
  const auto image = Decode(*read.bytes, "", {.color = Color::kStored}, {});
  return image.ok() ? Shape{image.value().shape()[0], image.value().shape()[1]} : Shape{};
}

// The file of `other` in the sample that `path` belongs to.
std::string PartnerOf(const std::string& path, const Family& family, const Family& other) {
  const Pattern own(family.pattern);
  const Pattern wanted(other.pattern);
  std::vector<std::string_view> values;
  if (!own.Match(path, values)) return "";
  values.push_back(std::string_view(other.extension).substr(1));
  std::vector<std::string_view> filled;
  for (const std::string& name : wanted.names())
    filled.push_back(values[std::ranges::find(own.names(), name) - own.names().begin()]);
  return wanted.Expand(filled);
}

bool ShareSizes(const Family& family, const Family& other, Reader& reader) {
  constexpr std::int64_t kPairs = 8;
  int same = 0;
  int different = 0;
  for (std::int64_t i = 0; i < std::min(std::ssize(family.files), kPairs); ++i) {
    const std::string& path = family.files[Permute(0, std::ssize(family.files), i)]->path;
    const Shape own = ImageSize(path, reader);
    const Shape partner = own.empty() ? Shape{} : ImageSize(PartnerOf(path, family, other), reader);
    if (!partner.empty()) ++(own == partner ? same : different);
  }
  return same > 3 * different;
}

struct ImageSurvey : Survey {
  void AddImage(const Array& image, const Array& file) {
    const FileCodec* codec = Sniff(file.bytes());
    constexpr std::size_t kMostClasses = 64;
    Add(image);
    const Shape& shape = image.shape();
    const bool several = shape.size() == 3 && shape[2] != 3;
    const Result<Array> rgb = several || codec == &kExrCodec ? Decode(file, "", {}, {}) : image;
    if (rgb.ok()) as_rgb.layouts.Add({rgb.value().dtype(), {shape[0], shape[1], 3}});
    scans += codec == &kDicomCodec && shape.size() == 2 ? 1 : 0;
    lossy += codec != nullptr && codec->image && codec->image->lossy ? 1 : 0;
    const bool deep_bands =
        shape.size() == 3 && codec == &kTiffCodec && (several || image.dtype() != DType::kUint8);
    banded += deep_bands || !rgb.ok() ? 1 : 0;
    if (shape.size() != 2) return;
    VisitScalar(image.dtype(), [&]<typename T>(T) {
      const auto set =
          std::ranges::count_if(Scalars<T>(image), [](T value) { return Widen(value) != 0; });
      sparse += std::cmp_less(50 * set, image.size()) ? 1 : 0;
    });
    if (image.dtype() != DType::kUint8) return;
    std::array<bool, 256> seen{};
    for (const std::uint8_t value : image.values<std::uint8_t>()) seen.at(value) = true;
    if (std::cmp_greater(std::ranges::count(seen, true), kMostClasses)) return;
    ++flat;
    for (int value = 0; value < 256; ++value) {
      if (seen.at(value)) ++values[value];
    }
  }

  Survey as_rgb;
  std::int64_t lossy = 0;
  // Files whose bands are no plain colours.
  std::int64_t banded = 0;
  // Gray DICOM images.
  std::int64_t scans = 0;
  // Images that are nearly all zero.
  std::int64_t sparse = 0;
  // Images with few distinct values, and how many of those have each value.
  std::int64_t flat = 0;
  std::map<int, int> values;
};

void DraftMask(const ImageSurvey& survey, const std::string& axes, Lines& lines) {
  lines.emplace_back(
      "color: stored  # guess: a mask, as it has few distinct values; this gives them as class "
      "ids");
  // A value in under 1% of the files is more likely a mistake than a class.
  std::vector<int> values;
  std::vector<int> rare;
  for (const auto& [value, seen] : survey.values)
    (survey.flat > 100L * seen ? rare : values).push_back(value);
  lines.push_back(fmt::format("# check: {{values: [{}], shape: [{}]}}  # add any rarer classes",
                              fmt::join(values, ", "), axes));
  if (!rare.empty())
    lines.push_back(
        fmt::format("# Left out, since only one file read has them: {}", fmt::join(rare, ", ")));
}

}  // namespace

std::vector<std::string> NameImageAxes(const std::vector<Family>& families, Reader& reader) {
  std::vector<std::string> axes(families.size());
  std::vector<std::size_t> leaders;
  for (std::size_t i = 0; i < families.size(); ++i) {
    const bool image = IsImageExtension(families[i].extension);
    const auto leader = std::ranges::find_if(leaders, [&](std::size_t other) {
      return image && ShareSizes(families[i], families[other], reader);
    });
    if (leader != leaders.end()) {
      axes[i] = axes[*leader];
      continue;
    }
    axes[i] = leaders.empty() && image ? "H, W" : fmt::format("H{0}, W{0}", i + 1);
    if (image) leaders.push_back(i);
  }
  return axes;
}

void DraftImage(const Family& family, bool alone, const std::string& axes,
                const std::vector<Array>& files, FieldDraft& draft) {
  Lines& lines = draft.lines;
  ImageSurvey survey;
  std::int64_t paged = 0;
  std::int64_t turned = 0;
  const Field stored{.color = Color::kStored};
  const Field* const fields = &stored;
  for (const Array& file : files) {
    FileBytes bytes(file);
    const Decoded decoded = Decode(bytes, {"", {&fields, 1}, {}});
    if (!decoded.For(0).ok() || decoded.For(0).value().shape().size() < 2) continue;
    survey.AddImage(decoded.For(0).value(), file);
    paged += decoded.NamedFor(0).doubt ? 1 : 0;
    turned += decoded.traits.orientation != 1 ? 1 : 0;
  }
  const std::int64_t count = survey.layouts.total();
  NoteFailures(count, files, lines);
  if (count == 0) return;
  const Shape usual = survey.layouts.Ranked()[0].first.shape;
  draft.aspect = static_cast<double>(usual[1]) / static_cast<double>(usual[0]);
  if (paged > 0)
    lines.push_back(
        fmt::format("pages: 0  # guess: {} of those read hold several; `all` stacks pages",
                    Count(paged, "file")));
  if (turned > 0)
    lines.push_back(
        fmt::format("# exif: apply  # {} of those read have an EXIF rotation; or `ignore`",
                    Count(turned, "file")));
  draft.role = Role::kMask;
  const auto [dtype, rank] = survey.form();
  const bool may_be_mask = !alone || HasWord(family.name, {"mask", "label", "seg", "semantic"});
  if (2 * survey.banded > count || (2 * survey.scans > count && 2 * survey.flat <= count)) {
    lines.emplace_back(2 * survey.banded > count
                           ? "color: stored  # every band, as these are no plain colours"
                           : "color: stored  # one channel, in the scanner's units");
    draft.role = Role::kImage;
    DescribeValues(survey, lines, UsualRange(survey.extents));
  } else if (rank == 2 && (dtype != DType::kUint8 || HasWord(family.name, {"depth"}))) {
    lines.push_back(
        fmt::format("color: stored  # guess: depth, as it is one channel of {}", Name(dtype)));
    DescribeValues(survey, lines,
                   fmt::format("{}{}, shape: [{}]", UsualRange(survey.extents),
                               10 * survey.sparse <= count ? ", min_nonzero: 0.01" : "", axes));
  } else if (may_be_mask && 2 * survey.flat > count && 2 * survey.lossy < count) {
    DraftMask(survey, axes, lines);
  } else {
    if (!alone)
      lines.push_back(fmt::format(
          "# check: {{shape: [{}, 3]}}  # a name must have one size in all of a sample's fields",
          axes));
    draft.role = Role::kImage;
    return DescribeSizes(survey.as_rgb, true, lines);
  }
  DescribeSizes(survey, true, lines);
}

}  // namespace sureload
