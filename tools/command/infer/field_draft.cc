#include "tools/command/infer/field_draft.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "codecs/compression.h"
#include "codecs/decode.h"
#include "codecs/file_name.h"
#include "codecs/foreign_formats.h"
#include "codecs/formats/json_tree.h"
#include "codecs/registry.h"
#include "loader/checks/scan.h"
#include "loader/io/read_now.h"
#include "loader/log/json_line.h"
#include "tools/command/infer/image_draft.h"
#include "tools/command/infer/raw_guess.h"
#include "tools/command/infer/survey.h"
#include "tools/command/infer/table_draft.h"
#include "values/elements.h"
#include "values/random.h"
#include "values/text.h"

namespace sureload {
namespace {

// Reads up to 128 files, as many as the loader's own vote on sizes does.
std::vector<Array> ReadSome(const Family& family, Reader& reader) {
  constexpr std::int64_t kMostFiles = 128;
  constexpr std::uint64_t kMostBytes = std::uint64_t{512} << 20;
  std::vector<Array> files;
  std::uint64_t bytes = 0;
  for (std::int64_t i = 0;
       i < std::min(std::ssize(family.files), kMostFiles) && (bytes < kMostBytes || i < 3); ++i) {
    const FileRead read =
        ReadNow(reader, {.path = family.files[Permute(0, std::ssize(family.files), i)]->path});
    const auto plain = read.bytes && NamesCompressedFile(read.path)
                           ? Unwrap(*read.bytes, {})
                           : Result<Array>(read.bytes.value_or(Array()));
    if (read.bytes && plain.ok()) bytes += files.emplace_back(plain.value()).size();
  }
  return files;
}

void SuggestKey(const FileCodec* codec, FieldDraft& draft) {
  if (codec != &kLasCodec && codec != &kPlyCodec && codec != &kPcdCodec) return;
  draft.role = Role::kPoints;
  draft.lines.emplace_back(R"(# key: "x,y,z"  # the default; add other columns by name)");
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
  constexpr std::size_t kMostFields = 32;
  std::vector<FieldDraft> drafts;
  for (const auto& [key, survey] : keys) {
    if (drafts.size() == kMostFields) {
      drafts.back().lines.push_back(fmt::format(
          "# The files hold {} more", Count(std::ssize(keys) - std::ssize(drafts), "array")));
      break;
    }
    FieldDraft& draft = drafts.emplace_back(start);
    if (keys.size() > 1) draft.name += "_" + key;
    std::ranges::replace(draft.name, '/', '_');
    if (!key.empty()) draft.lines.push_back("key: " + YamlText(key));
    if (key.empty() && !files.empty()) SuggestKey(Sniff(files[0].bytes()), draft);
    DescribeSizes(survey, false, draft.lines);
    DescribeValues(survey, draft.lines, UsualRange(survey.extents));
  }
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
    const auto json = ParseJson(file.text());
    if (!json.ok() || !json.value().is_object()) continue;
    Lines keys;
    for (const auto& item : json.value().items()) {
      if (keys.size() < 12) keys.push_back(PrintableLine(item.key()));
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

std::vector<FieldDraft> DraftFields(const Family& family, bool alone, const std::string& axes,
                                    Reader& reader) {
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
    DraftImage(family, alone, axes, files, draft);
    return {draft};
  }
  if (most([](const Array& file) { return Sniff(file.bytes()) != nullptr; })) {
    if (auto drafts = DraftArrays(draft, files); !drafts.empty()) return drafts;
  }
  if (NamesDecodableFile(family.extension)) {
    draft.lines.emplace_back(
        "# Most of the files read could not be decoded; `sureload check` says why");
  } else if (CodecByNameAlone(family.extension) == &kClassLabelCodec) {
    draft.lines.emplace_back("# A class index, which is read as int64");
  } else if (family.extension == ".json" || family.extension.starts_with(".json.")) {
    DraftJson(files, draft.lines);
  } else if (most([](const Array& file) {
               return Decode(file, "", {.format = Format::kText}, {}).ok();
             })) {
    if (!DraftTable(files, draft)) draft.lines.emplace_back("format: text");
  } else if (most([](const Array& file) {
               return Sniff(file.bytes()) != nullptr || !NameForeignFormat(file.bytes()).empty();
             })) {
    draft.lines.emplace_back("format: bytes  # of a known format, from which we decode no arrays");
  } else if (const auto guess = GuessRaw(files)) {
    DraftRaw(*guess, files, draft.lines);
    if (IsFloat(guess->dtype) && guess->columns >= 3 && guess->columns <= 6)
      draft.role = Role::kPoints;
  } else {
    draft.lines.emplace_back(
        "format: bytes  # of no known format; for plain numbers, use `format: raw` and a `dtype`");
  }
  return {draft};
}

}  // namespace sureload
