#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "loader/samples/table.h"
#include "loader/syntax/mistake.h"
#include "loader/syntax/pattern.h"
#include "sureload/spec.h"

namespace sureload {

/// Watches one pattern's listing for what the user surely meant to be samples, or classes.
class LeftOut {
 public:
  /// Both must outlive it.
  LeftOut(const Spec& spec, const Pattern& pattern);

  /// Whether a folder that can hold no match is worth a look, since it lies within a class's own.
  [[nodiscard]] bool LooksInto(std::string_view folder) const;
  /// A folder, as "a/b/", and whether it is listed.
  void SeeFolder(std::string_view folder, bool entered);
  /// A file that no pattern matches.
  void SeeUnmatched(std::string_view path);

  /// Of files that only their ending keeps from being samples. `table` holds the matches. Call it
  /// once.
  std::optional<Refusal> FindOtherEndings(const Table& table);
  /// Of files that lie deeper in a class's folder than the path reaches.
  [[nodiscard]] std::optional<Refusal> FindNestedFiles() const;
  /// For a pattern that has matched nothing, though others have.
  [[nodiscard]] Refusal DescribeNoMatch() const;
  /// By placeholder, the folders in a class's place that hold nothing else than samples might. So
  /// one that is empty is among them.
  void AddClassFolders(std::map<std::string, std::set<std::string>>& folders) const;

 private:
  struct ClassLevel {
    std::string placeholder;
    std::size_t depth = 0;
    // Whether each holds something that no class's folder would.
    std::map<std::string, bool, std::less<>> folders;
  };

  void SeeForeign(std::string_view path);

  const Pattern& pattern_;
  std::string key_;
  // The pattern's ending, if it is of a format that we know.
  std::string extension_;
  std::vector<ClassLevel> levels_;
  // From the name that the pattern would match to the file's own.
  std::map<std::string, std::string> others_;
  // Set if the files lie right in their class's folder: the pattern that reaches any depth there.
  std::optional<Pattern> nested_pattern_;
  std::int64_t nested_ = 0;
  std::string first_nested_;
};

}  // namespace sureload
