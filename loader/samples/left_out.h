#pragma once

#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "loader/samples/table.h"
#include "loader/syntax/pattern.h"
#include "sureload/spec.h"

namespace sureload {

/// Watches one pattern's listing for what the user surely meant to be samples.
class LeftOut {
 public:
  /// Both must outlive it.
  LeftOut(const Spec& spec, const Pattern& pattern);

  /// A folder that could hold matches, as "a/b/".
  void SeeFolder(std::string_view folder);
  /// A file that no pattern matches.
  void SeeUnmatched(std::string_view path);

  /// `table` holds the matches. Call it once.
  std::vector<std::string> Warnings(const Table& table);

 private:
  const Pattern& pattern_;
  // The pattern's extension, if it is an image's.
  std::string extension_;
  // The placeholder whose folders number the classes, and how deep they lie.
  std::string class_;
  std::ptrdiff_t class_depth_ = 0;
  std::set<std::string, std::less<>> class_folders_;
  // From the name that the pattern would match to the file's own.
  std::map<std::string, std::string> images_;
};

}  // namespace sureload
