#include "tools/infer/field_draft.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "codecs/compression.h"
#include "codecs/decode.h"
#include "codecs/file_name.h"
#include "codecs/formats/json.h"
#include "codecs/registry.h"
#include "loader/checks/scan.h"
#include "loader/checks/schema.h"
#include "loader/io/read_now.h"
#include "loader/log/json_line.h"
#include "loader/policy/vote.h"
#include "tools/infer/raw_guess.h"
#include "values/elements.h"
#include "values/random.h"
#include "values/text.h"

namespace sureload {
namespace {

using Lines = std::vector<std::string>;

// Reads up to 128 files, as many as the loader's own vote on sizes does.
std::vector<Array> ReadSome(const Family& family, Reader& reader) {
  constexpr std::int64_t kMostFiles = 128;
  constexpr std::uint64_t kMostBytes = std::uint64_t{512} << 20;
  std::vector<Array> files;
  std::uint64_t bytes = 0;
  for (std::int64_t i = 0;
       i < std::min(std::ssize(family.files), kMostFiles) && (bytes < kMostBytes || i < 3); ++i) {
    const FileRead read =
        ReadNow(reader, {family.files[Permute(0, std::ssize(family.files), i)]->path});
    const auto plain = read.bytes && NamesCompressedFile(read.path)
                           ? Unwrap(*read.bytes, {})
                           : Result<Array>(read.bytes.value_or(Array()));
    if (read.bytes && plain.ok()) bytes += files.emplace_back(plain.value()).size();
  }
  return files;
}

// The middle of the files' extremes, so that one bad file does not stretch it.
std::string UsualRange(const std::vector<Extent>& extents) {
  std::vector<double> lows;
  std::vector<double> highs;
  for (const Extent& extent : extents) {
    if (extent.min > extent.max) continue;
    lows.push_back(extent.min);
    highs.push_back(extent.max);
  }
  if (lows.empty()) return "[null, null]";
  std::ranges::sort(lows);
  std::ranges::sort(highs, std::greater<>());
  const auto roomy = [](double end, bool outward) {
    if (end == 0 || !outward) return 0.0;
    const double unit = std::pow(10, std::floor(std::log10(std::fabs(end))));
    return std::copysign(std::ceil(1.2 * std::fabs(end) / unit) * unit, end);
  };
  const double low = lows[lows.size() / 5];
  const double high = highs[highs.size() / 5];
  return fmt::format("[{:g}, {:g}]", roomy(low, low < 0), roomy(high, high > 0));
}

// What the decoded files of one field have in common. It keeps no arrays.
struct Survey {
  static constexpr std::size_t kMostClasses = 64;

  void Add(const Array& array) {
    layouts.Add({array.dtype(), array.shape()});
    rows.Add(Layout::For(Collate::kConcat, array.dtype(), array.shape()));
    ++forms[{array.dtype(), array.shape().size()}];
    extents.push_back(Measure(array));
    non_finite += extents.back().non_finite > 0 ? 1 : 0;
    if (array.dtype() != DType::kUint8 || array.shape().size() != 2) return;
    std::array<bool, 256> seen{};
    for (const std::uint8_t value : array.values<std::uint8_t>()) seen.at(value) = true;
    if (std::cmp_greater(std::ranges::count(seen, true), kMostClasses)) return;
    ++flat;
    for (int value = 0; value < 256; ++value) {
      if (seen.at(value)) ++values[value];
    }
  }

  [[nodiscard]] std::pair<DType, std::size_t> form() const {
    return std::ranges::max_element(forms, {}, [](const auto& entry) { return entry.second; })
        ->first;
  }

  LayoutVote layouts;
  LayoutVote rows;
  std::map<std::pair<DType, std::size_t>, int> forms;
  std::vector<Extent> extents;
  std::int64_t non_finite = 0;
  // Images with few distinct values, and how many of those have each value.
  std::int64_t flat = 0;
  std::map<int, int> values;
};

void NoteFailures(std::int64_t decoded, const std::vector<Array>& files, Lines& lines) {
  if (decoded == std::ssize(files)) return;
  lines.push_back(fmt::format("# {} of the {} read could not be decoded",
                              std::ssize(files) - decoded, Count(std::ssize(files), "file")));
}

void DescribeSizes(const Survey& survey, bool image, Lines& lines) {
  if (const auto common = survey.layouts.Winner()) {
    lines.push_back(fmt::format("# {} files read are {}",
                                survey.layouts.unanimous() ? "All" : "Nearly all",
                                common->ToString()));
    return;
  }
  const auto ranked = survey.layouts.Ranked();
  const bool concat = !image && survey.rows.Winner();
  lines.push_back(fmt::format("collate: {}  # sizes vary: {}, {}{}", concat ? "concat" : "list",
                              ranked[0].first.ToString(), ranked[1].first.ToString(),
                              ranked.size() > 2 ? ", ..." : ""));
  if (image)
    lines.emplace_back(
        "# To get one array, replace that with: transform: [{resize: 256}, {center_crop: 224}]");
}

void DescribeValues(const Survey& survey, Lines& lines, const std::string& range) {
  if (2 * survey.non_finite > survey.layouts.total()) {
    lines.emplace_back(
        "check: {finite: false}  # guess: most files hold NaN or Inf, so that seems meant");
    lines.push_back(fmt::format("# You could add to it: range: {}", range));
  } else {
    lines.push_back(fmt::format("# check: {{range: {}}}", range));
  }
}

void DraftImage(const Family& family, bool alone, const std::vector<Array>& files, Lines& lines) {
  Survey survey;
  Survey as_rgb;
  std::int64_t lossy = 0;
  for (const Array& file : files) {
    const auto image = Decode(file, "", {.color = Color::kStored}, {});
    if (!image.ok() || image.value().shape().size() < 2) continue;
    survey.Add(image.value());
    as_rgb.layouts.Add(
        {image.value().dtype(), {image.value().shape()[0], image.value().shape()[1], 3}});
    const FileCodec* codec = Sniff(file.bytes());
    lossy += codec != nullptr && codec->image && codec->image->lossy ? 1 : 0;
  }
  const std::int64_t count = survey.layouts.total();
  NoteFailures(count, files, lines);
  if (count == 0) return;
  const auto [dtype, rank] = survey.form();
  const bool may_be_mask = !alone || HasWord(family.name, {"mask", "label", "seg", "semantic"});
  if (rank == 2 && dtype != DType::kUint8) {
    lines.push_back(
        fmt::format("color: stored  # guess: depth, as it is one channel of {}", Name(dtype)));
    DescribeValues(survey, lines,
                   UsualRange(survey.extents) + ", min_nonzero: 0.01, shape: [H, W]");
  } else if (may_be_mask && 2 * survey.flat > count && 2 * lossy < count) {
    lines.emplace_back(
        "color: stored  # guess: a mask, as it has few distinct values; this gives them as class "
        "ids");
    std::vector<int> values;
    for (const auto& [value, seen] : survey.values) {
      if (seen > 1 || count < 10) values.push_back(value);
    }
    lines.push_back(fmt::format("# check: {{values: [{}], shape: [H, W]}}  # add any rarer classes",
                                fmt::join(values, ", ")));
  } else {
    if (!alone)
      lines.emplace_back(
          "# check: {shape: [H, W, 3]}  # a name must have one size in all of a sample's fields");
    return DescribeSizes(as_rgb, true, lines);
  }
  DescribeSizes(survey, true, lines);
}

std::vector<FieldDraft> DraftArrays(const FieldDraft& start, const std::vector<Array>& files) {
  std::map<std::string, Survey> keys;
  for (const Array& file : files) {
    for (const NamedArray& named : DecodeEveryKey(file, {}).arrays) {
      if (named.array.ok()) keys[named.name].Add(named.array.value());
    }
  }
  std::erase_if(keys, [&](const auto& entry) {
    return 2 * entry.second.layouts.total() <= std::ssize(files);
  });
  std::vector<FieldDraft> drafts;
  for (const auto& [key, survey] : keys) {
    FieldDraft& draft = drafts.emplace_back(start);
    if (keys.size() > 1) draft.name += "_" + key;
    if (!key.empty()) draft.lines.push_back("key: " + YamlText(key));
    DescribeSizes(survey, false, draft.lines);
    DescribeValues(survey, draft.lines, UsualRange(survey.extents));
  }
  if (drafts.empty())
    drafts.emplace_back(start).lines.emplace_back(
        "# Most of the files read could not be decoded; `sureload check` says why");
  return drafts;
}

void DraftRaw(const RawGuess& guess, const std::vector<Array>& files, Lines& lines) {
  lines.emplace_back("format: raw");
  lines.push_back(fmt::format("dtype: {}  # guess", Name(guess.dtype)));
  if (guess.columns) {
    lines.push_back(fmt::format("columns: {}  # guess{}", *guess.columns,
                                guess.others.empty() ? ""
                                                     : fmt::format("; the sizes would also fit {}",
                                                                   fmt::join(guess.others, ", "))));
  }
  Survey survey;
  std::vector<std::vector<Extent>> columns(guess.columns.value_or(1));
  for (const Array& file : files) {
    const auto array = Decode(
        file, "", {.format = Format::kRaw, .dtype = guess.dtype, .columns = guess.columns}, {});
    if (!array.ok()) continue;
    survey.Add(array.value());
    for (auto& column : columns) column.emplace_back();
    VisitScalar(guess.dtype, [&]<typename T>(T) {
      std::size_t i = 0;
      for (const T scalar : Scalars<T>(array.value())) {
        const auto value = static_cast<double>(Widen(scalar));
        if (std::isfinite(value)) columns[i % columns.size()].back().Add({value, value});
        ++i;
      }
    });
  }
  NoteFailures(survey.layouts.total(), files, lines);
  if (survey.layouts.total() == 0) return;
  if (guess.columns) {
    lines.emplace_back("collate: concat  # rows end to end, since their number may vary");
  } else {
    DescribeSizes(survey, false, lines);
  }
  Lines ranges;
  for (const auto& column : columns)
    ranges.push_back(fmt::format("\"{}\": {}", ranges.size(), UsualRange(column)));
  DescribeValues(
      survey, lines,
      guess.columns ? fmt::format("{{{}}}", fmt::join(ranges, ", ")) : UsualRange(survey.extents));
}

void DraftJson(const std::vector<Array>& files, Lines& lines) {
  lines.emplace_back("format: json");
  for (const Array& file : files) {
    const auto json = NestsTooDeep(file.text())
                          ? nlohmann::json()
                          : nlohmann::json::parse(QuoteNonFinite(file.text()), nullptr, false);
    if (!json.is_object()) continue;
    Lines keys;
    for (const auto& item : json.items()) {
      if (keys.size() < 12) keys.push_back(item.key());
    }
    lines.push_back(
        fmt::format("# This gives the JSON text. For numbers, add `key:` with one of: {}",
                    fmt::join(keys, ", ")));
    break;
  }
  lines.emplace_back("collate: list");
}

}  // namespace

std::string YamlText(std::string_view text) { return JsonLine(text); }

std::vector<FieldDraft> DraftFields(const Family& family, bool alone, Reader& reader) {
  const std::vector<Array> files = ReadSome(family, reader);
  const auto most = [&](auto holds) {
    return 2 * std::ranges::count_if(files, holds) > std::ssize(files);
  };
  FieldDraft draft{family.name, {"path: " + YamlText(family.pattern)}};
  if (family.lacking > 0)
    draft.lines.push_back(fmt::format("# Absent from {}, which will be rejected as `missing`",
                                      Count(family.lacking, "sample")));
  if (IsImageExtension(family.extension) ||
      most([](const Array& file) { return IsImage(file.bytes()); })) {
    DraftImage(family, alone, files, draft.lines);
  } else if (NamesDecodableFile(family.extension) ||
             most([](const Array& file) { return Sniff(file.bytes()) == &kNpyCodec; })) {
    return DraftArrays(draft, files);
  } else if (CodecByNameAlone(family.extension) == &kClassLabelCodec) {
    draft.lines.emplace_back("# A class index, which is read as int64");
  } else if (family.extension == ".json" || family.extension.starts_with(".json.")) {
    DraftJson(files, draft.lines);
  } else if (most([](const Array& file) {
               return Decode(file, "", {.format = Format::kText}, {}).ok();
             })) {
    draft.lines.emplace_back("format: text");
  } else if (const auto guess = GuessRaw(files)) {
    DraftRaw(*guess, files, draft.lines);
  } else {
    draft.lines.emplace_back(
        "format: bytes  # of no known format; for plain numbers, use `format: raw` and a `dtype`");
  }
  return {draft};
}

}  // namespace sureload
