#include "tools/command/infer/file_name.h"

#include <algorithm>

#include "codecs/file_name.h"
#include "codecs/registry.h"
#include "values/text.h"

namespace sureload {
namespace {

constexpr std::string_view kSeparators = "_-. ";

bool IsDigit(char c) { return c >= '0' && c <= '9'; }

}  // namespace

FileName::FileName(std::string whole) : path(std::move(whole)) {
  const auto parts = Split(path, '/');
  folders.assign(parts.begin(), parts.end() - 1);
  std::string_view stem = parts.back();
  std::size_t dot = stem.rfind('.');
  if (NamesCompressedFile(stem) && dot > 0 && stem.rfind('.', dot - 1) != std::string_view::npos)
    dot = stem.rfind('.', dot - 1);
  if (dot != std::string_view::npos) extension = stem.substr(dot);
  stem = stem.substr(0, dot);
  // The core runs from the first word that ends in a digit to the last.
  std::size_t begin = std::string_view::npos;
  std::size_t end = 0;
  std::size_t last_word = 0;
  for (std::size_t at = 0; at < stem.size();) {
    const std::size_t next = std::min(stem.find_first_of(kSeparators, at), stem.size());
    if (next > at && IsDigit(stem[next - 1])) {
      begin = std::min(begin, at);
      end = next;
    }
    last_word = at;
    at = next + 1;
  }
  if (begin == std::string_view::npos) {
    begin = 0;
    end = last_word > 1 && NamesRole(stem.substr(last_word)) ? last_word - 1 : stem.size();
  }
  prefix = stem.substr(0, begin);
  core = stem.substr(begin, end - begin);
  suffix = stem.substr(end);
}

bool HasWord(std::string_view name, std::initializer_list<std::string_view> words) {
  std::string spaced;
  for (std::size_t i = 0; i < name.size(); ++i) {
    const auto is = [&](std::size_t at, int (*kind)(int)) {
      return at < name.size() && kind(static_cast<unsigned char>(name[at])) != 0;
    };
    if (i > 0 && is(i, std::isupper) && (is(i - 1, std::islower) || is(i + 1, std::islower)))
      spaced += ' ';
    spaced += is(i, std::isalpha) ? name[i] : ' ';
  }
  spaced = Lower(spaced);
  return std::ranges::any_of(Split(spaced, ' '), [&](std::string_view word) {
    return std::ranges::count(words, word) > 0 ||
           (word.ends_with('s') && std::ranges::count(words, word.substr(0, word.size() - 1)) > 0);
  });
}

bool NamesRole(std::string_view name) {
  return HasWord(name,
                 {"annotation",   "calib",     "cam",    "camera", "clean",   "color",   "depth",
                  "disp",         "disparity", "flow",   "gt",     "hr",      "image",   "img",
                  "input",        "instance",  "label",  "left",   "lidar",   "lr",      "mask",
                  "noisy",        "normal",    "point",  "radar",  "rgb",     "right",   "seg",
                  "segmentation", "semantic",  "source", "target", "thermal", "velodyne"});
}

bool IsImageExtension(std::string_view extension) {
  const FileCodec* codec = CodecNamedBy(WithoutCompression(extension));
  return codec != nullptr && codec->image;
}

}  // namespace sureload
