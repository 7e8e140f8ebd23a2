#include "tools/command/report/pictures.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "codecs/decode.h"
#include "codecs/registry.h"
#include "loader/checks/value_rules.h"
#include "loader/spec/validate.h"
#include "sureload/errors.h"
#include "tools/command/report/drawing.h"
#include "tools/command/report/logged_data.h"
#include "values/elements.h"
#include "values/names.h"
#include "values/text.h"

namespace sureload {
namespace {

constexpr std::size_t kMostPictures = 24;
constexpr std::size_t kMostReads = 200;

// For each scalar, whether it breaks the rule: those are the ones that a fill would change.
std::vector<bool> Offenders(const Check& check, const Array& array, Reason reason) {
  const Array zeros = FillValues(check, array, reason, 0);
  const Array ones = FillValues(check, array, reason, 1);
  const std::size_t item = SizeOf(array.dtype());
  std::vector<bool> bad(array.size());
  for (std::size_t i = 0; i < bad.size(); ++i)
    bad[i] = zeros.text().substr(i * item, item) != ones.text().substr(i * item, item);
  return bad;
}

std::optional<Picture> Draw(const FileSummary& file, const Array& bytes, const Field& field,
                            const Limits& limits) {
  const bool image = field.format == Format::kAuto && IsImage(bytes.bytes());
  const auto decoded = Decode(bytes, file.path, field, limits);
  if (!decoded.ok()) {
    if (!image) return std::nullopt;
    const auto salvage = Sniff(bytes.bytes())->image.value().salvage;
    const auto remains =
        salvage != nullptr ? salvage(bytes.bytes(), limits) : decoded.fault().remains;
    if (!remains) return std::nullopt;
    return Picture{&file, "What is left of it", DrawImage(*remains, {})};
  }
  const Array& array = decoded.value();
  if (array.size() == 0 || IsText(array.dtype()) || IsComplex(array.dtype())) return std::nullopt;
  const auto faults = CheckValues(field.check, array);
  const bool marked = !faults.empty() && faults[0].reason != Reason::kSparse;
  const std::vector<bool> bad =
      marked ? Offenders(field.check, array, faults[0].reason) : std::vector<bool>();
  const Shape& shape = array.shape();
  constexpr std::int64_t kMostColumns = 32;
  if (!image && shape.size() == 2 && shape[1] >= 2 && shape[1] <= kMostColumns) {
    if (!marked) return std::nullopt;
    std::vector<bool> rows(shape[0]);
    for (std::size_t i = 0; i < bad.size(); ++i) rows[i / shape[1]] = rows[i / shape[1]] || bad[i];
    return Picture{&file,
                   fmt::format("{} of {} bad, in red: from above, and along the file",
                               Count(std::ranges::count(rows, true)), Count(shape[0], "row")),
                   DrawCloud(array, rows)};
  }
  if (shape.size() != 2 && (shape.size() != 3 || shape[2] > 4)) return std::nullopt;
  return Picture{&file, marked ? "The offending pixels, in red" : "As it is now",
                 DrawImage(array, bad)};
}

// One of each reason and field comes before a second of any.
std::vector<const FileSummary*> Candidates(const Summary& summary) {
  std::map<std::pair<std::string_view, std::string_view>, int> seen;
  std::multimap<int, const FileSummary*> turns;
  for (const FileSummary* file : summary.Files()) {
    const Reason reason = FromName<Reason>(file->reason).value_or(Reason::kCustom);
    const bool drawable = reason == Reason::kException ||
                          (CanApply(Action::kKeep, reason) && reason != Reason::kEmpty);
    const Cause cause = summary.CauseOf(*file);
    if (drawable && !file->path.empty() && !file->name.empty() && cause != Cause::kStorage &&
        cause != Cause::kMended)
      turns.emplace(seen[{file->reason, file->field}]++, file);
    if (turns.size() > kMostReads) turns.erase(std::prev(turns.end()));
  }
  std::vector<const FileSummary*> files;
  for (const auto& [turn, file] : turns) files.push_back(file);
  return files;
}

}  // namespace

Gallery DrawPictures(const Summary& summary) {
  Gallery gallery;
  std::map<std::size_t, std::unique_ptr<LoggedData>> sources;
  for (const FileSummary* file : Candidates(summary)) {
    if (gallery.pictures.size() == kMostPictures) {
      gallery.notes.insert(fmt::format(
          "Only {} files are drawn; filters such as --reason choose others.", kMostPictures));
      break;
    }
    const auto [source, added] = sources.try_emplace(file->run);
    try {
      const RunSummary& run = summary.runs[file->run];
      if (added) source->second = std::make_unique<LoggedData>(run.start, run.manifest);
      if (!source->second) continue;
      LoggedData& data = *source->second;
      const FileRead read = data.Read(file->path);
      if (!read.bytes)
        gallery.notes.insert("Some files cannot be read here, so they are not drawn.");
      const Field* field = data.FieldNamed(file->field);
      const auto picture =
          read.bytes
              ? Draw(*file, *read.bytes, field != nullptr ? *field : Field{}, data.spec().limits)
              : std::nullopt;
      if (picture) gallery.pictures.push_back(*picture);
    } catch (const Error& error) {
      // A log is often read far from its data.
      gallery.notes.insert(fmt::format("Some files are not drawn: {}", error.what()));
      source->second.reset();
    }
  }
  return gallery;
}

}  // namespace sureload
