#include "loader/samples/left_out.h"

#include <fmt/core.h>

#include <algorithm>

#include "codecs/file_name.h"
#include "codecs/registry.h"
#include "values/text.h"

namespace sureload {
namespace {

constexpr std::size_t kMostLeftOut = 100'000;

bool NamesImage(std::string_view path) {
  const FileCodec* codec = CodecNamedBy(path);
  return (codec != nullptr && codec->image) || ListsWord("heic heif jfif jp2 jxl", EndingOf(path));
}

}  // namespace

LeftOut::LeftOut(const Spec& spec, const Pattern& pattern) : pattern_(pattern) {
  const std::string& text = pattern.text();
  if (NamesImage(text)) extension_ = text.substr(text.rfind('.'));
  const std::vector<std::string_view> levels = Split(text, '/');
  for (const Field& field : spec.fields) {
    const auto level = std::ranges::find(levels.begin(), levels.end() - 1, field.class_of);
    if (!field.class_of.starts_with('{') || !field.classes.empty() || level == levels.end() - 1 ||
        !Pattern(field.class_of).bare() ||
        text.find("**") < text.find(field.class_of) + field.class_of.size())
      continue;
    class_ = Pattern(field.class_of).names()[0];
    class_depth_ = level - levels.begin() + 1;
  }
}

void LeftOut::SeeFolder(std::string_view folder) {
  if (class_depth_ > 0 && std::ranges::count(folder, '/') == class_depth_)
    class_folders_.emplace(Split(folder, '/')[class_depth_ - 1]);
}

void LeftOut::SeeUnmatched(std::string_view path) {
  if (extension_.empty() || images_.size() >= kMostLeftOut || !NamesImage(path)) return;
  std::string renamed = std::string(path.substr(0, path.rfind('.'))) + extension_;
  std::vector<std::string_view> values;
  if (pattern_.Match(renamed, values)) images_.emplace(std::move(renamed), path);
}

std::vector<std::string> LeftOut::Warnings(const Table& table) {
  const bool more = images_.size() >= kMostLeftOut;
  // An image beside a sample's own, such as its mask, is no sample.
  std::vector<std::string_view> values;
  for (std::size_t row = 0; row < table.rows && !images_.empty(); ++row) {
    values.clear();
    for (const std::string& name : pattern_.names())
      values.push_back(table.columns[table.Find(name)].cells[row]);
    images_.erase(pattern_.Expand(values));
  }
  const int column = table.Find(class_);
  for (std::size_t row = 0; row < table.rows && !class_folders_.empty(); ++row) {
    const StringTable& cells = table.columns[column].cells;
    if (row == 0 || cells[row] != cells[row - 1]) class_folders_.erase(std::string(cells[row]));
  }
  std::vector<std::string> warnings;
  if (!class_folders_.empty()) {
    warnings.push_back(fmt::format(
        "no sample comes from {}, such as \"{}\", so the classes after it get lower labels; list "
        "the classes under `classes` to fix their labels",
        Count(std::ssize(class_folders_), "class folder"), PrintableLine(*class_folders_.begin())));
  }
  if (!images_.empty()) {
    warnings.push_back(fmt::format(
        "\"{}\" leaves out {}{} with another extension, such as {}; write .{{ext}} to take any",
        pattern_.text(), more ? "at least " : "", Count(std::ssize(images_), "image"),
        PrintableLine(images_.begin()->second)));
  }
  return warnings;
}

}  // namespace sureload
