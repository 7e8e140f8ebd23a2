#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace sureload {

/// A path, cut where fields and samples are likely to part: "a/rgb/frame_0007_left.JPG" has the
/// folders "a" and "rgb", the prefix "frame_", the core "0007", the suffix "_left" and the
/// extension ".JPG".
struct FileName {
  explicit FileName(std::string whole);

  std::string path;
  std::vector<std::string> folders;
  std::string prefix;
  std::string core;
  std::string suffix;
  /// With its dot, and with that of a compressed file's contents, as in ".json.gz".
  std::string extension;
};

/// Whether one of the words in `name` says what a file holds, as "rgb", "depth" and "labels" do.
bool NamesRole(std::string_view name);
/// Whether one of its words is among `words`, in any case and perhaps with an "s".
bool HasWord(std::string_view name, std::initializer_list<std::string_view> words);
bool IsImageExtension(std::string_view extension);

}  // namespace sureload
