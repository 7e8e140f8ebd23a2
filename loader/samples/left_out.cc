#include "loader/samples/left_out.h"

#include <fmt/format.h>

#include <algorithm>

#include "codecs/file_name.h"
#include "codecs/registry.h"
#include "loader/spec/validate.h"
#include "sureload/loader.h"
#include "values/text.h"

namespace sureload {
namespace {

constexpr std::size_t kMostLeftOut = 100'000;

// The same for endings that one field could well have a mix of, and empty for an unknown one.
std::string KindOfEnding(std::string_view path) {
  const std::string_view plain = WithoutCompression(path);
  std::string ending = EndingOf(plain);
  const FileCodec* codec = CodecNamedBy(plain);
  if ((codec != nullptr && codec->image) || ListsWord("heic heif jxl", ending)) return "image";
  for (const std::string_view kind : {"wav flac ogg opus mp3", "las laz", "h5 hdf5", "npy npz"}) {
    if (ListsWord(kind, ending)) return std::string(kind);
  }
  return ending;
}

// As ".nii.gz". Empty if a placeholder stands there.
std::string_view WholeEnding(std::string_view path) {
  const std::size_t dot = WithoutCompression(path).find_last_of("./}");
  return dot != std::string_view::npos && path[dot] == '.' ? path.substr(dot) : "";
}

}  // namespace

LeftOut::LeftOut(const Spec& spec, const Pattern& pattern)
    : pattern_(pattern), extension_(WholeEnding(pattern.text())) {
  const std::string& text = pattern.text();
  const std::vector<std::string_view> levels = Split(text, '/');
  for (const Field& field : spec.fields) {
    if (key_.empty() && std::ranges::count(PathPatterns(field), text) > 0)
      key_ = "fields." + field.name;
    const auto level = std::ranges::find(levels.begin(), levels.end() - 1, field.class_of);
    if (!field.class_of.starts_with('{') || level == levels.end() - 1 ||
        !Pattern(field.class_of).bare() ||
        text.find("**") < text.find(field.class_of) + field.class_of.size())
      continue;
    levels_.push_back(
        {Pattern(field.class_of).names()[0], static_cast<std::size_t>(level - levels.begin())});
    const std::size_t close = text.find('}', text.rfind('/'));
    if (level == levels.end() - 2 && levels.back().starts_with('{') &&
        !levels.back().starts_with("{{") && text.find("**") == std::string::npos &&
        !extension_.empty())
      nested_pattern_.emplace(text.substr(0, close) + "**" + text.substr(close));
  }
}

bool LeftOut::LooksInto(std::string_view folder) const {
  // What lies far below, as in a virtual environment beside the classes, is hardly theirs.
  constexpr std::ptrdiff_t kDeepest = 2;
  return nested_pattern_ && nested_pattern_->MayMatchBelow(folder) &&
         std::ranges::count(folder, '/') <= std::ranges::count(pattern_.text(), '/') + kDeepest;
}

std::optional<Refusal> LeftOut::FindNestedFiles() const {
  if (nested_ == 0) return std::nullopt;
  return Refusal{key_,
                 fmt::format("\"{}\" leaves out {} in deeper folders, such as {}; write `path: "
                             "\"{}\"` to take them, or add `listing: found` to leave them out",
                             pattern_.text(), Count(nested_, "file"), PrintableLine(first_nested_),
                             nested_pattern_.value().text())};
}

Refusal LeftOut::DescribeNoMatch() const {
  return {key_, fmt::format("no file matches \"{}\"; mend the path, or add `listing: found` if "
                            "every sample is to lack it",
                            pattern_.text())};
}

void LeftOut::SeeForeign(std::string_view path) {
  for (ClassLevel& level : levels_) {
    const std::vector<std::string_view> parts = Split(path, '/');
    if (parts.size() <= level.depth + 1) continue;
    if (const auto folder = level.folders.find(parts[level.depth]); folder != level.folders.end())
      folder->second = true;
  }
}

void LeftOut::SeeFolder(std::string_view folder, bool entered) {
  if (!entered) return SeeForeign(folder);
  for (ClassLevel& level : levels_) {
    const std::vector<std::string_view> parts = Split(folder, '/');
    // Our own log may lie beside the classes, and is empty until the first batch.
    if (parts.size() == level.depth + 2 && parts[level.depth] != LoaderOptions().log)
      level.folders.emplace(parts[level.depth], false);
  }
}

void LeftOut::SeeUnmatched(std::string_view path) {
  if (std::vector<std::string_view> values;
      nested_pattern_ && nested_pattern_->Match(path, values)) {
    if (nested_++ == 0) first_nested_ = path;
    return;
  }
  const std::string_view ending = WholeEnding(path);
  if (!extension_.empty() && !ending.empty() && KindOfEnding(path) == KindOfEnding(extension_)) {
    std::string renamed = std::string(path.substr(0, path.size() - ending.size())) + extension_;
    if (std::vector<std::string_view> values; pattern_.Match(renamed, values)) {
      if (others_.size() < kMostLeftOut) others_.emplace(std::move(renamed), path);
      return;
    }
  }
  // Windows leaves these in any folder that it has shown.
  if (!ListsWord("thumbs.db desktop.ini", Lower(path.substr(path.rfind('/') + 1))))
    SeeForeign(path);
}

void LeftOut::AddClassFolders(std::map<std::string, std::set<std::string>>& folders) const {
  for (const ClassLevel& level : levels_) {
    for (const auto& [name, foreign] : level.folders) {
      if (!foreign) folders[level.placeholder].insert(name);
    }
  }
}

std::optional<Refusal> LeftOut::FindOtherEndings(const Table& table) {
  const bool more = others_.size() >= kMostLeftOut;
  // A file beside a sample's own, such as its mask, is no sample. Where only its partner made the
  // sample, that is rejected for the file that it lacks.
  std::vector<std::string_view> values;
  for (std::size_t row = 0; row < table.rows && !others_.empty(); ++row) {
    values.clear();
    for (const std::string& name : pattern_.names())
      values.push_back(table.columns[table.Find(name)].cells[row]);
    others_.erase(pattern_.Expand(values));
  }
  if (others_.empty()) return std::nullopt;
  const std::string& text = pattern_.text();
  return Refusal{
      key_, fmt::format("\"{}\" leaves out {}{} with another ending, such as {}; write `path: "
                        "\"{}.{{ext}}\"` to take any, or add `listing: found` to leave them out",
                        text, more ? "at least " : "", Count(std::ssize(others_), "file"),
                        PrintableLine(others_.begin()->second),
                        text.substr(0, text.size() - extension_.size()))};
}

}  // namespace sureload
